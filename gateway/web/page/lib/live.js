// Keeps fresh what the page shows, and nothing else: whatever a drawing did not ask for is no
// longer fetched. A hidden tab fetches nothing.

import { patch } from './dom.js';

const patience = 20_000;
const sources = new Map();
let asked = new Set();
let draw;
let due = false;

export function mount(root, view) {
  draw = () => {
    due = false;
    asked = new Set();
    patch(root, view());
    for (const key of sources.keys()) if (!asked.has(key)) sources.delete(key);
  };
  setInterval(redraw, 1000); // Ages go on while nothing answers.
  addEventListener('visibilitychange', refresh);
  draw();
}

export function redraw() {
  if (due) return;
  due = true;
  setTimeout(draw);
}

// live returns {data, error, lost, at}. After a failure, data stays as it last was. A load is given that too.
export function live(key, { every = 1000, load = () => request(key) } = {}) {
  asked.add(key);
  if (!sources.has(key)) {
    sources.set(key, { key, every, load, at: Date.now() });
    poll(sources.get(key));
  }
  return sources.get(key);
}

// refresh fetches everything now.
export function refresh() {
  sources.forEach(poll);
}

async function poll(source) {
  if (source.busy || document.hidden || sources.get(source.key) !== source) return;
  clearTimeout(source.timer);
  source.busy = true;
  try {
    Object.assign(source, { data: await source.load(source.data), error: null, lost: false, at: Date.now() });
  } catch (failure) {
    Object.assign(source, { error: failure.message, lost: !failure.answered });
  }
  source.busy = false;
  source.timer = setTimeout(() => poll(source), source.lost ? 1000 : source.every);
  redraw();
}

export async function request(url, body) {
  const post = body && { method: 'POST', headers: { 'Content-Type': 'application/json' }, body: JSON.stringify(body) };
  let response, answer;
  try {
    // The document's own address may hold a password, which fetch refuses. The location never does.
    response = await fetch(new URL(url, location.href), { ...post, signal: AbortSignal.timeout(post ? 4 * patience : patience) });
    answer = response.status === 204 ? null : await response.json();
  } catch {
    throw new Error('the server does not answer');
  }
  if (!response.ok) throw Object.assign(new Error(answer.error), { answered: true });
  return answer;
}
