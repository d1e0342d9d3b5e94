import { h } from './dom.js';

let command = 'landfall';

/** What to type for `landfall` to reach this deployment. @param {string} typed */
export function setCommand(typed) {
  command = typed;
}

/**
 * One of Landfall's messages. Its `commands` are set as code. Its "quoted values" are scraped text, so each is
 * isolated from the direction of the sentence, and a backtick inside one means nothing.
 * @param {string} text
 */
export function prose(text) {
  return text.split(/("(?:[^"\\]|\\.)*"|`[^`]+`)/).map((part, index) => {
    if (index % 2 === 0) return part;
    if (part.startsWith('"')) return h('bdi', part);
    return h(
      'code',
      part.slice(1, -1).replace(/^landfall /, () => `${command} `),
    );
  });
}

/** @param {string | null} help A path in the shipped docs. */
export function helpLink(help, label = 'What to do') {
  return help !== null && h('a.help', { href: help, target: '_blank' }, label);
}
