import { main, parse, show } from "./morph.js";

/** @type {EventSource | undefined} */
let source;
let paused = false;

/**
 * @param {string} text
 * @param {string} why
 */
function say(text, why = "Pause or resume the updates") {
	const pulse = main().querySelector("[data-pulse]");
	if (!pulse?.lastElementChild || (pulse.lastElementChild.textContent === text && pulse.getAttribute("title") === why)) return;
	pulse.lastElementChild.textContent = text;
	pulse.setAttribute("title", why);
	pulse.classList.toggle("off", text !== "Live");
}

/** Follows the page at the present address. A hidden tab does not, since a browser has few connections to a server. */
export function follow() {
	source?.close();
	if (paused || document.hidden || !main().hasAttribute("data-live")) return;
	const own = new EventSource(location.href);
	source = own;
	own.addEventListener("page", (event) => {
		show(parse(`<body>${JSON.parse(event.data)}`).body);
		say("Live");
	});
	own.addEventListener("same", () => say("Live"));
	own.addEventListener("trouble", (event) => say("Not updating", JSON.parse(event.data)));
	for (const last of ["refused", "busy"]) {
		own.addEventListener(last, (event) => {
			own.close();
			say("Not updating", JSON.parse(event.data));
			if (last === "busy") setTimeout(() => source === own && follow(), 15000);
		});
	}
	own.addEventListener("ended", () => location.reload());
	own.addEventListener("error", () => {
		say("Reconnecting", "The server does not answer");
		// A browser tries again by itself, unless it got an error page.
		if (own.readyState === EventSource.CLOSED) setTimeout(() => source === own && follow(), 3000);
	});
}

export function togglePause() {
	paused = !paused;
	say(paused ? "Paused" : "Live");
	follow();
}

document.addEventListener("visibilitychange", follow);
// A dialog is left alone while it is open, so it has to catch up.
document.addEventListener(
	"close",
	({ target }) => {
		if (target instanceof HTMLDialogElement) target.querySelector("form")?.reset();
		follow();
	},
	true,
);
addEventListener("pagehide", () => source?.close());
addEventListener("pageshow", follow);
