/** Makes an element. Strings become text nodes, so scraped text can never become markup. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split('.');
  const element = document.createElement(tag || 'div');
  if (classes.length > 0) element.classList.add(...classes);
  element.append(...children.flat().filter((child) => child || child === 0));
  return element;
}

function morph(old, wanted) {
  if (old.nodeName !== wanted.nodeName) old.replaceWith(wanted);
  else if (old.nodeType === Node.TEXT_NODE) {
    if (old.data !== wanted.data) old.data = wanted.data;
  } else {
    old.className = wanted.className;
    show(old, [...wanted.childNodes]);
  }
}

/** Changes only the text and classes that differ, so that open details, focus and selections survive. */
export function show(parent, nodes) {
  const [olds, wanted] = [[...parent.childNodes], nodes.filter(Boolean)];
  wanted.forEach((node, index) => (olds[index] ? morph(olds[index], node) : parent.append(node)));
  for (const extra of olds.slice(wanted.length)) extra.remove();
}

/** Columns from `numbersFrom` on align to the right. */
export function table(head, rows, numbersFrom = 1) {
  const row = (tag, cells) =>
    h(
      'tr',
      cells.map((cell, index) => h(index < numbersFrom ? tag : `${tag}.number`, cell)),
    );
  return h(
    '.scroll',
    h(
      'table',
      h('thead', row('th', head)),
      h(
        'tbody',
        rows.map((cells) => row('td', cells)),
      ),
    ),
  );
}

/** A sentence of Landfall's own, with its `commands` set as code. */
export function prose(text) {
  return text.split('`').map((part, index) => (index % 2 === 1 ? h('code', part) : part));
}
