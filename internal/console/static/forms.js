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

/** @param {unknown} error */
const aborted = (error) => error instanceof DOMException && error.name === "AbortError";

/**
 * Shows another view of this page, and stays where the reader is.
 * @param {string} url
 */
export async function stay(url) {
	try {
		cancel();
		const answer = await fetch(url, { signal: pending.signal });
		const fresh = answer.ok && parse(await answer.text()).getElementById("main");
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
 * Says why the server did not take the form, or with no text that it did.
 * @param {string} text
 */
function report(text, signedOut = false) {
	document.getElementById("unsent")?.toggleAttribute("hidden", !text);
	document.getElementById("unsent-why")?.replaceChildren(text);
	document.getElementById("unsent-sign-in")?.toggleAttribute("hidden", !signedOut);
}

/**
 * Posts an operation on a form. A control hides the form's property of its name, so attributes are read as such.
 * @param {HTMLFormElement} form
 * @param {string} operation
 * @returns {Promise<Document | null>} the answer, unless it failed or a later request took its place
 */
async function post(form, operation, body = valuesOf(form)) {
	body.set("_do", operation);
	try {
		const answer = await fetch(form.getAttribute("action") ?? "", { method: "POST", body, signal: pending.signal });
		const page = parse(await answer.text());
		if (answer.status === 401) report("Your session has ended.", true);
		else report(answer.ok ? "" : (page.querySelector("#main p")?.textContent ?? `The server answered ${answer.status}.`));
		return answer.ok ? page : null;
	} catch (error) {
		if (!aborted(error)) report("The server does not answer.");
		return null;
	}
}

/**
 * Has the server redraw a form: its figures, its YAML, and after an operation its rows.
 * @param {HTMLFormElement} form
 * @param {string} operation
 * @returns {Promise<boolean>} whether it did
 */
async function redraw(form, operation) {
	cancel();
	const sent = valuesOf(form).toString();
	const changed = () => valuesOf(form).toString() !== sent;
	const fresh = (await post(form, operation))?.getElementById("main");
	if (!fresh) return false;
	// A removal moves values between inputs, so it must start from what has been typed since.
	const removal = operation.startsWith("remove ");
	if (removal && changed()) return redraw(form, operation);
	// A conflict stays in sight until the next save.
	const notes = [...form.querySelectorAll("#conflict")].map((note) => note.cloneNode(true));
	fresh.querySelector('[name="_draft"]')?.after(...notes);
	show(fresh, removal);
	// New rows come without their figures, and a new input may have a value that the server has not seen.
	if (operation !== "preview" || changed()) preview(form);
	else plan(form);
	return true;
}

/**
 * Fetches the days needed, which may take long, so that nothing else waits for them.
 * @param {HTMLFormElement} form
 */
async function plan(form) {
	const place = document.getElementById("days");
	const fresh = place && (await post(form, "plan"))?.getElementById("days");
	if (fresh && !fresh.isEqualNode(place)) place.replaceChildren(...fresh.childNodes);
}

/** @type {Promise<void>} */
let operating = Promise.resolve();
let changingRows = false;
let sending = false;

/** @param {HTMLFormElement} form */
function preview(form) {
	clearTimeout(timer);
	timer = setTimeout(() => operating.then(() => redraw(form, "preview")), typingPause);
}

/**
 * @param {HTMLFormElement} form
 * @param {string} operation
 */
async function changeRows(form, operation) {
	const done = await redraw(form, operation);
	changingRows = false;
	const target = done ? document.getElementById(form.getAttribute("data-focus") ?? "") : null;
	/** @type {HTMLElement | null | undefined} */ (target?.querySelector("input, select, textarea") ?? target)?.focus();
}

/**
 * Submits a form if the server would take it. Otherwise the page that says why not would replace it.
 * @param {HTMLFormElement} form
 * @param {HTMLButtonElement} button
 */
async function send(form, button) {
	cancel();
	if (!(await post(form, "check", new URLSearchParams()))) return;
	sending = true;
	form.requestSubmit(button);
	sending = false;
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
	if (form.hasAttribute("data-editor") && submitter instanceof HTMLButtonElement && !sending) {
		event.preventDefault();
		if (!/^(add|remove) /.test(submitter.value)) {
			operating = operating.then(() => send(form, submitter));
		} else if (!changingRows) {
			changingRows = true;
			unsaved = true;
			operating = operating.then(() => changeRows(form, submitter.value));
		}
	} else if (form.getAttribute("method") === "post") {
		cancel();
		unsaved = false;
	}
});

// By the second click of a double click, the next row may have moved under the pointer.
document.addEventListener("click", (event) => {
	if (event.detail > 1 && event.target instanceof Element && event.target.closest('button[value^="remove "]')) event.preventDefault();
});

// In another tab, a metric may have been defined, or a session begun.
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
const editor = main().querySelector("form[data-editor]");
if (editor instanceof HTMLFormElement) plan(editor);
/** @type {HTMLElement | null} */ (main().querySelector("[data-attention]"))?.focus();
