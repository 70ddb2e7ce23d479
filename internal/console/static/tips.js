// A chart's tip is a row of the table under it.
const tip = document.createElement("div");
tip.id = "tip";
tip.hidden = true;
tip.setAttribute("aria-hidden", "true");
document.body.append(tip);

/** @param {EventTarget | null} target */
function rowOf(target) {
	if (!(target instanceof SVGRectElement) || !target.parentElement?.matches(".columns")) return undefined;
	return target.closest("figure")?.querySelector("tbody")?.rows[[...target.parentElement.children].indexOf(target)];
}

/**
 * @param {string} tag
 * @param {(Node | string)[]} content
 */
function element(tag, ...content) {
	const made = document.createElement(tag);
	made.append(...content);
	return made;
}

document.addEventListener("pointermove", ({ target, clientX, clientY }) => {
	const row = rowOf(target);
	tip.hidden = !row;
	if (!row) return;
	const [time, ...values] = row.cells;
	const [, ...names] = row.closest("table")?.rows[0].cells ?? [];
	const lines = values.map((value, i) => element("div", ...names[i].cloneNode(true).childNodes, element("b", value.textContent)));
	tip.replaceChildren(element("small", `${time.textContent} UTC`), ...lines);
	const fitsRight = clientX + 16 + tip.offsetWidth < innerWidth;
	tip.style.left = `${Math.max(0, fitsRight ? clientX + 16 : clientX - 16 - tip.offsetWidth)}px`;
	tip.style.top = `${Math.min(clientY + 16, innerHeight - tip.offsetHeight)}px`;
});

document.addEventListener("click", ({ target }) => rowOf(target)?.querySelector("a")?.click());
