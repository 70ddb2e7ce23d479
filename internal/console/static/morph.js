/**
 * Makes the page's main part match new markup, changing as little as it can, so that
 * focus, scrolling, open menus and what is being typed all stay. So does an element
 * marked data-keep, and one whose new markup is marked data-later.
 * @param {Element} fresh
 * @param {boolean} reset whether inputs take the values in the markup
 */
export function show(fresh, reset = false) {
	morphChildren(main(), fresh, reset);
}

/** @returns {HTMLElement} */
export function main() {
	return /** @type {HTMLElement} */ (document.getElementById("main"));
}

/** @param {string} markup */
export function parse(markup) {
	return new DOMParser().parseFromString(markup, "text/html");
}

/**
 * Nodes of one identity stand for the same thing.
 * @param {Node} node
 */
function identity(node) {
	if (!(node instanceof Element)) return node.nodeName;
	return [node.nodeName, node.getAttribute("id"), node.getAttribute("name"), node.getAttribute("type"), node.hasAttribute("data-keep")].join();
}

/**
 * @param {Element} old
 * @param {Element} fresh
 * @param {boolean} reset
 */
function morphChildren(old, fresh, reset) {
	/** @type {Map<string, ChildNode[]>} */
	const spare = new Map();
	for (const node of [...old.childNodes].reverse()) {
		const alike = spare.get(identity(node)) ?? [];
		alike.push(node);
		spare.set(identity(node), alike);
	}
	const pairs = [...fresh.childNodes].map((node) => ({ node, kept: spare.get(identity(node))?.pop() }));
	for (const node of [...spare.values()].flat()) node.remove();
	// An element that is moved loses the focus, so text makes way for it.
	let next = old.firstChild;
	for (const { node, kept } of pairs) {
		while (kept instanceof Element && next && !(next instanceof Element)) {
			const text = next;
			next = text.nextSibling;
			text.remove();
		}
		if (kept && kept === next) next = kept.nextSibling;
		else old.insertBefore(kept ?? node, next);
		if (kept) morph(kept, node, reset);
	}
}

/**
 * @param {Node} old
 * @param {Node} fresh
 * @param {boolean} reset
 */
function morph(old, fresh, reset) {
	if (!(old instanceof Element && fresh instanceof Element)) {
		if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
		return;
	}
	if (old.matches("[data-keep], dialog[open]") || fresh.hasAttribute("data-later") || (!reset && old.isEqualNode(fresh))) return;
	const isInput = old instanceof HTMLInputElement || old instanceof HTMLTextAreaElement || old instanceof HTMLSelectElement;
	// Nobody is typing in a dialog that is closed.
	const value = isInput ? /** @type {HTMLInputElement} */ (reset || old.type === "hidden" || old.closest("dialog") ? fresh : old).value : "";
	for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
		const wanted = fresh.getAttribute(name);
		if (name === "open" || wanted === old.getAttribute(name)) continue;
		if (wanted === null) old.removeAttribute(name);
		else old.setAttribute(name, wanted);
	}
	morphChildren(old, fresh, reset);
	if (isInput && old.value !== value) old.value = value;
	if (old instanceof HTMLSelectElement && old.selectedIndex < 0) old.selectedIndex = 0;
}
