// Every fault as a button, and those that are in force.

import { h } from '../lib/dom.js';
import { live, redraw } from '../lib/live.js';
import { link } from '../lib/route.js';
import { capital, sentence } from '../lib/words.js';
import { empty, field, heading, mark, panel, select, table } from '../parts/basics.js';
import { brokerStatus, seat } from '../parts/brokers.js';
import { cause, faultButton, faultState, isDown, killButton, refusedNote, suffers } from '../parts/faults.js';

const draft = { action: 'cut', broker: '', to: '', kind: '', delay: '500' };

export function faults(cluster) {
  const { known, error, allowed, observer } = faultState();
  if (observer) return [heading('Faults'), h('div.stack', h('section.panel', refusedNote()), inForcePanel())];
  if (!allowed) return [heading('Faults'), h('section.panel', known ? refusedNote() : empty(sentence(error ?? 'asking the brokers')))];
  return [
    heading('Faults', h('p', 'These are real: a killed broker stops, and recovers from its files.')),
    h('div.columns',
      h('div.stack',
        panel('Break a link', null, linkForm(cluster.brokers.map((b) => [b.id, `Broker ${b.id}`]))),
        panel('Break a broker', h('a', { href: link('brokers') }, 'Crash one actor'),
          table(['Broker', 'State', 'Faults'], cluster.brokers.map((b) => h('tr', { key: b.id },
            h('td', h('span.line', `Broker ${b.id}`, seat(cluster.quorum, b))),
            h('td.state', brokerStatus(b)),
            h('td', h('div.actions', brokerButtons(b.id)))))))),
      h('div.detail', inForcePanel())),
  ];
}

function inForcePanel() {
  const { error, inForce } = faultState();
  return panel('In force', faultButton('Heal all', { action: 'heal' }, { off: inForce.length === 0 }),
    error && h('p.note', 'This is stale. ', sentence(error)),
    inForce.length === 0 ? h('p.note', 'None.') : h('ul.afflictions', inForce.map(affliction)));
}

const affliction = ({ text, broker }) => h('li', { key: text },
  mark('warn'), h('span', capital(text)), broker > 0 && faultButton(`Heal broker ${broker}`, { action: 'heal', broker }));

function brokerButtons(broker) {
  const offer = (label, action, title) => faultButton(label, { action, broker }, {
    title, off: isDown(broker) || Boolean(suffers(broker, action)), 'aria-label': `${label}: broker ${broker}`,
  });
  return [
    killButton(broker),
    suffers(broker, 'pause') ? offer('Resume', 'resume') : offer('Pause', 'pause', 'It keeps its connections, and answers nothing'),
    offer('Lose power', 'lose-power', 'It stops, and what it has not synced is lost'),
    offer('Stop replicas', 'stop-replicas', 'Its replicas stop, and it keeps its vote in the metadata quorum'),
    offer('Lose a Produce reply', 'lose-produce-reply', 'The next write is stored, and its producer is not told'),
  ];
}

function linkForm(brokers) {
  const kinds = live('console/kinds', { every: 60_000 }).data?.bus ?? [];
  const bound = (key) => ({ value: draft[key], oninput({ target }) { draft[key] = target.value; redraw(); } });
  const cut = draft.action.startsWith('cut');
  const label = cut ? 'Cut the link' : `${capital(draft.action)} them`;
  draft.broker ||= String(brokers[0]?.[0] ?? '');
  const onsubmit = (event) => {
    event.preventDefault();
    const fault = { action: cut ? 'cut' : draft.action, broker: Number(draft.broker), to: Number(draft.to) };
    if (draft.action === 'cut-one-way') fault.one_way = true;
    if (draft.action === 'delay') fault.delay_ms = Number(draft.delay);
    if (!cut && draft.kind) fault.kinds = [draft.kind];
    cause(label, fault);
  };
  return h('form.fields', { onsubmit },
    field('Fault', select(bound('action'), [['cut', 'Cut both ways'], ['cut-one-way', 'Cut one way'], ['delay', 'Delay messages'], ['drop', 'Drop messages']])),
    field('From', select(bound('broker'), brokers)),
    field('To', select(bound('to'), [['', cut ? 'Every other broker' : 'Every broker'], ...brokers])),
    !cut && field('Kind', select(bound('kind'), [['', 'Every kind'], ...kinds.map((kind) => [kind, kind])])),
    draft.action === 'delay' && field('Milliseconds', h('input', { type: 'number', min: 1, required: true, ...bound('delay') })),
    h('button.harm', label));
}
