import { follow } from "./live.js";
import { main, parse, show } from "./morph.js";

const typingPause = 200;
let timer = 0;
let pending = new AbortController();
let unsaved = false;

function cancel() {
	clearTimeout(timer);
	pending.abort();
	pending = new AbortController();
}

/**
 * Fetches a page in place of any that is on its way.
 * @param {string} url
 * @param {RequestInit} init
 * @returns {Promise<Element | null>} its main part, unless the page is of another kind
 */
async function load(url, init = {}) {
	cancel();
	const answer = await fetch(url, { ...init, signal: pending.signal });
	return answer.ok ? parse(await answer.text()).getElementById("main") : null;
}

/** @param {unknown} error */
const aborted = (error) => error instanceof DOMException && error.name === "AbortError";

/**
 * Shows another view of this page, and stays where the reader is.
 * @param {string} url
 */
export async function stay(url) {
	try {
		const fresh = await load(url);
		if (!fresh) throw new Error("the page is not there");
		history.replaceState(null, "", url);
		show(fresh);
		follow();
	} catch (error) {
		if (!aborted(error)) location.assign(url);
	}
}

/** @param {HTMLFormElement} form */
function valuesOf(form) {
	return new URLSearchParams([...new FormData(form)].map(([name, value]) => [name, String(value)]));
}

/**
 * Has the server redraw a form: its figures, its YAML, and after an operation its rows.
 * @param {HTMLFormElement} form
 * @param {string} operation
 */
async function redraw(form, operation) {
	const body = valuesOf(form);
	const sent = body.toString();
	body.set("_do", operation);
	const fresh = await load(form.action, { method: "POST", body });
	if (!fresh) throw new Error("the form was refused");
	// A conflict stays in sight until the next save.
	const notes = [...form.querySelectorAll("#conflict")].map((note) => note.cloneNode(true));
	fresh.querySelector('[name="_draft"]')?.after(...notes);
	show(fresh, operation.startsWith("remove "));
	// An input that has just appeared may have a value that the server has not seen.
	if (valuesOf(form).toString() !== sent) preview(form);
}

/** @type {Promise<void>} */
let operating = Promise.resolve();

/** @param {HTMLFormElement} form */
function preview(form) {
	clearTimeout(timer);
	timer = setTimeout(() => operating.then(() => redraw(form, "preview")).catch(() => {}), typingPause);
}

/**
 * @param {HTMLFormElement} form
 * @param {HTMLButtonElement} button
 */
async function operate(form, button) {
	try {
		await redraw(form, button.value);
	} catch (error) {
		if (aborted(error)) return;
		// The server's own page says what is wrong.
		form.removeAttribute("data-editor");
		form.requestSubmit(button);
		return;
	}
	const target = document.getElementById(form.dataset.focus ?? "");
	/** @type {HTMLElement | null | undefined} */ (target?.querySelector("input, select") ?? target)?.focus();
}

document.addEventListener("input", ({ target }) => {
	const form = target instanceof Element ? target.closest("form") : null;
	if (form?.hasAttribute("data-editor")) {
		unsaved = true;
		preview(form);
	} else if (form?.hasAttribute("data-filter")) {
		cancel();
		timer = setTimeout(() => stay(`${location.pathname}?${valuesOf(form)}`), typingPause);
	}
});

document.addEventListener("submit", (event) => {
	const { target: form, submitter } = event;
	if (!(form instanceof HTMLFormElement)) return;
	if (form.hasAttribute("data-editor") && submitter instanceof HTMLButtonElement && /^(add|remove) /.test(submitter.value)) {
		event.preventDefault();
		unsaved = true;
		operating = operating.then(() => operate(form, submitter));
	} else if (form.method === "post") {
		cancel();
		unsaved = false;
	}
});

// A metric may have been defined in another tab.
addEventListener("focus", () => {
	const form = main().querySelector("form[data-editor]");
	if (form instanceof HTMLFormElement && !form.querySelector("#refusal")) preview(form);
});
addEventListener("beforeunload", (event) => {
	if (unsaved) event.preventDefault();
});

/** Lets the page be left without a question. */
export function discard() {
	unsaved = false;
}

unsaved = main().querySelector("[data-unsaved]") !== null;
/** @type {HTMLElement | null} */ (main().querySelector("[data-attention]"))?.focus();
