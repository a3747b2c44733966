// Making elements. Strings become text nodes, so no text is ever read as markup.

/** @typedef {Node | string} Content */

/**
 * @param {string} tag
 * @param {Content[]} children
 * @param {string} [className]
 */
export function element(tag, children, className) {
  const made = document.createElement(tag);
  made.append(...children);
  if (className) made.className = className;
  return made;
}

/** @param {string} id */
export function byId(id) {
  const found = document.getElementById(id);
  if (!found) throw new Error(`the page lacks #${id}`);
  return found;
}

/** @param {number} value */
export function figure(value) {
  return value.toLocaleString("en", value < 100 ? { maximumSignificantDigits: 3 } : { maximumFractionDigits: 0 });
}

/**
 * @param {number} count
 * @param {string} one
 * @param {string} many
 */
export function counted(count, one, many) {
  return `${figure(count)} ${count === 1 ? one : many}`;
}
