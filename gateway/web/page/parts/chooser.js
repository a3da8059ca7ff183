// A long list from which one item is open. It is one stop for Tab, and the arrow keys move in it.

import { h } from '../lib/dom.js';
import { choose, link, route } from '../lib/route.js';
import { number } from '../lib/words.js';
import { button } from './basics.js';

const pageSize = 25;

// opened returns the item that the address names. With none named it settles on the first, so
// that what is open does not change with the order.
export function opened(all, shown, keyOf) {
  const { open } = route().params;
  if (open !== undefined) return all.find((item) => keyOf(item) === open);
  if (shown.length) choose({ open: keyOf(shown[0]) });
  return shown[0];
}

export function chooser(label, items, keyOf, row) {
  const { page, params } = route();
  const from = Math.max(0, Math.min(Number(params.from) || 0, Math.floor((items.length - 1) / pageSize) * pageSize));
  const shown = items.slice(from, from + pageSize);
  // The row that has the focus stays, even once the order has taken it to another page.
  const focused = items.find((item) => keyOf(item) === document.activeElement.dataset.choice);
  const rows = focused && !shown.includes(focused) ? [...shown, focused] : shown;
  const stop = rows.find((item) => keyOf(item) === params.open) ?? rows[0];
  const choice = (item) => h('a.row', {
    key: keyOf(item), 'data-choice': keyOf(item), href: link(page, { ...params, open: keyOf(item) }),
    'aria-current': keyOf(item) === params.open, tabindex: item === stop ? 0 : -1,
  }, row(item));
  return [
    h('div.rows', { role: 'group', 'aria-label': `${label}; the arrow keys move`, onkeydown: step }, rows.map(choice)),
    items.length > pageSize && h('div.pager',
      h('span', `${number(from + 1)}–${number(from + shown.length)} of ${number(items.length)}`),
      button('Previous', () => choose({ from: Math.max(0, from - pageSize) }), { off: from === 0 }),
      button('Next', () => choose({ from: from + pageSize }), { off: from + pageSize >= items.length })),
  ];
}

function step(event) {
  const { target, currentTarget: list } = event;
  const next = {
    ArrowDown: target.nextElementSibling, ArrowUp: target.previousElementSibling, Home: list.firstElementChild, End: list.lastElementChild,
  }[event.key];
  if (!next) return;
  event.preventDefault();
  next.focus();
  choose({ open: next.dataset.choice });
}
