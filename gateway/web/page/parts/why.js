// The explanation that `troupe why` gives.

import { h } from '../lib/dom.js';
import { live } from '../lib/live.js';
import { query } from '../lib/route.js';
import { sentence } from '../lib/words.js';
import { mark } from './basics.js';

export function why(about) {
  const { data, error } = live(`console/why${query(about)}`, { every: 2000 });
  const part = (title, sentences) => sentences?.length > 0 && h('div', title && h('h4', title), sentences.map((text) => h('p', text)));
  return h('section.why',
    h('h3', mark('decision'), 'Why'),
    error && h('p', data ? 'This is stale. ' : '', sentence(error)),
    !data && !error && h('p.faint', 'Asking the brokers…'),
    part(null, data?.findings),
    part('What led here', data?.history),
    part('What is not known', data?.gaps),
    part('What to do', data?.advice));
}
