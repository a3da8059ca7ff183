// Numbers, times and lists as people read them.

const numbers = new Intl.NumberFormat('en');
const lists = new Intl.ListFormat('en-GB');
const clocks = new Intl.DateTimeFormat('en-GB', { hour: '2-digit', minute: '2-digit', second: '2-digit', fractionalSecondDigits: 3 });

// number shows -1, which the brokers give for what is not known, as a dash.
export const number = (n) => (n < 0 ? '–' : numbers.format(n));
export const counted = (n, noun) => `${number(n)} ${noun}${n === 1 ? '' : 's'}`;
export const listed = (items) => lists.format(items.map(String));
export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const sentence = (text) => capital(text).replace(/([^.])$/, '$1.');
export const preciseClock = (time) => clocks.format(new Date(time));
export const clock = (time) => preciseClock(time).slice(0, 8);
export const brokers = (ids) => `broker${ids.length === 1 ? '' : 's'} ${listed(ids)}`;

// subject names what an event concerns.
export function subject({ topic, partition, group, transaction, actor } = {}) {
  const place = topic && (partition ? `${topic}/${partition}` : topic);
  return [group, transaction, place, actor].filter(Boolean).join(' · ');
}
