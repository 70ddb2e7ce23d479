// The server draws every page. This script keeps them live, and runs menus and dialogs.
import { discard, stay } from "./forms.js";
import { togglePause } from "./live.js";
import "./tips.js";

let toastTimer = 0;

/** @param {string} [text] replaces the notice that the page came with */
function toast(text) {
	const place = document.getElementById("toast");
	if (text) place?.replaceChildren(Object.assign(document.createElement("p"), { textContent: text }));
	clearTimeout(toastTimer);
	toastTimer = setTimeout(() => place?.replaceChildren(), 4000);
}

/** @param {Element} code */
async function copy(code) {
	try {
		await navigator.clipboard.writeText(code.textContent);
		toast("Copied.");
	} catch {
		// Browsers allow it only over HTTPS, and on the same machine.
		getSelection()?.selectAllChildren(code);
		toast("Selected. Copy it with your keyboard.");
	}
}

/** @type {Record<string, (element: HTMLElement, event: MouseEvent) => void>} */
const clicks = {
	"[data-open]": (button) => /** @type {HTMLDialogElement} */ (document.getElementById(button.dataset.open ?? "")).showModal(),
	"[data-close]": (button) => button.closest("dialog")?.close(),
	"[data-copy]": (button) => copy(button.previousElementSibling ?? button),
	"[data-expands]": (button) => button.setAttribute("aria-expanded", String(button.getAttribute("aria-expanded") !== "true")),
	"[data-pulse]": togglePause,
	"[data-leave]": discard,
	"a[data-stay]": (link, event) => {
		if (event.ctrlKey || event.metaKey || event.shiftKey) return;
		event.preventDefault();
		stay(link.getAttribute("href") ?? "");
	},
};

/** @param {(menu: Element) => boolean} spared */
function closeMenus(spared) {
	for (const menu of document.querySelectorAll(".menu[open]")) {
		if (spared(menu)) continue;
		if (menu.contains(document.activeElement)) menu.querySelector("summary")?.focus();
		menu.removeAttribute("open");
	}
}

document.addEventListener("click", (event) => {
	const { target } = event;
	if (!(target instanceof Element)) return;
	closeMenus((menu) => menu.contains(target) && !target.closest(".menu > div"));
	for (const [selector, act] of Object.entries(clicks)) {
		const element = target.closest(selector);
		if (element instanceof HTMLElement) act(element, event);
	}
});
document.addEventListener("focusin", ({ target }) => closeMenus((menu) => target instanceof Node && menu.contains(target)));
document.addEventListener("keydown", ({ key }) => key === "Escape" && closeMenus(() => false));

// A menu that would run off the window is moved back in.
document.addEventListener(
	"toggle",
	({ target }) => {
		const panel = target instanceof Element && target.matches(".menu[open]") ? target.lastElementChild : null;
		if (!(panel instanceof HTMLElement)) return;
		panel.style.translate = "";
		const { left, right } = panel.getBoundingClientRect();
		panel.style.translate = `${Math.max(8 - left, Math.min(0, document.documentElement.clientWidth - 8 - right))}px`;
	},
	true,
);

const address = new URL(location.href);
if (address.searchParams.has("done")) {
	address.searchParams.delete("done");
	history.replaceState(null, "", address);
	toast();
}
