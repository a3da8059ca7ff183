// The small pieces that every page is made of.

import { h } from '../lib/dom.js';
import { choose } from '../lib/route.js';
import { number } from '../lib/words.js';

// Each tone has a shape of its own, so colour is never all that tells it.
const shapes = {
  good: 'M6 2a4 4 0 1 0 0 8a4 4 0 0 0 0-8',
  warn: 'M6 1l5.5 9.5h-11z',
  bad: 'M2.8 1L6 4.2L9.2 1L11 2.8L7.8 6L11 9.2L9.2 11L6 7.8L2.8 11L1 9.2L4.2 6L1 2.8z',
  idle: 'M6 2a4 4 0 1 0 0 8a4 4 0 0 0 0-8M6 3.5a2.5 2.5 0 0 1 0 5a2.5 2.5 0 0 1 0-5',
  decision: 'M6 .5L11.5 6L6 11.5L.5 6z',
};

export const mark = (tone) => h('svg.mark', { class: tone, viewBox: '0 0 12 12', 'aria-hidden': true }, h('path', { d: shapes[tone] }));
export const status = (tone, label) => h('span.status', { class: tone }, mark(tone), label);
export const notice = (tone, title, text) => h('p.notice', { class: tone }, mark(tone), h('span', h('strong', title), ' ', text));
export const empty = (...text) => h('p.empty', text);

// name shows what a user has named, in such a way that it cannot reorder the text around it.
export const name = (text) => h('bdi.name', text);

export const heading = (title, ...rest) => h('div.heading', h('h1', title), rest);
export const panel = (title, aside, ...body) => h('section.panel', h('header', h('h2', title), aside), body);
export const facts = (...pairs) => h('dl.facts', pairs.map(([term, value]) => h('div', h('dt', term), h('dd', value))));
export const field = (label, control) => h('label.field', h('span', label), control);

// A column whose title begins with # holds numbers.
export function table(columns, rows) {
  const head = (title) => h('th', { scope: 'col', class: title.startsWith('#') && 'number' }, title.replace('#', ''));
  return h('table', h('thead', h('tr', columns.map(head))), h('tbody', rows));
}

export function select(props, options) {
  return h('select', props, options.map(([value, label]) => h('option', { key: value, value: String(value) }, label)));
}

export function finder(label, value) {
  const oninput = ({ target }) => choose({ find: target.value || null, from: null });
  return h('input.finder', { type: 'search', placeholder: label, 'aria-label': label, value, oninput });
}

export const found = (text, find = '') => text.toLowerCase().includes(find.toLowerCase());

// A button that is off stays in the tab order, since a disabled one would drop the focus.
export function button(label, onclick, { off = false, ...props } = {}) {
  return h('button', { type: 'button', 'aria-disabled': off, onclick: off ? null : onclick, ...props }, label);
}

export const more = (shown, all) => shown < all && h('p.more', `and ${number(all - shown)} more`);
