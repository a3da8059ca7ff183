// The address holds the page and its filters, as in #trace?topic=orders, so any view can be shared.

import { redraw } from './live.js';

addEventListener('hashchange', redraw);

export function route() {
  const [, page, search] = location.hash.match(/^#?([^?]*)\??(.*)/);
  return { page: page || 'overview', params: Object.fromEntries(new URLSearchParams(search)) };
}

export function query(params) {
  const search = new URLSearchParams(Object.entries(params).filter(([, value]) => value != null));
  return search.size ? `?${search}` : '';
}

export const link = (page, params = {}) => `#${page}${query(params)}`;

// choose changes parameters of this page, and adds nothing to the browser's history.
export function choose(changes) {
  const { page, params } = route();
  history.replaceState(null, '', link(page, { ...params, ...changes }));
  redraw();
}
