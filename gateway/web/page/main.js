// The frame around every page: navigation, the state of the connection, and what needs attention.

import { h } from './lib/dom.js';
import { judge } from './lib/health.js';
import { live, mount, request } from './lib/live.js';
import { link, route } from './lib/route.js';
import { capital, clock, sentence } from './lib/words.js';
import { empty, notice, status } from './parts/basics.js';
import { faultsBar, outcome } from './parts/faults.js';
import { brokers } from './views/brokers.js';
import { faults } from './views/faults.js';
import { groups } from './views/groups.js';
import { overview } from './views/overview.js';
import { partitions } from './views/partitions.js';
import { trace } from './views/trace.js';

const pages = new Map(Object.entries({ overview, brokers, partitions, groups, trace, faults }));
const staleAfter = 8000;

function frame() {
  const { page, params } = route();
  const name = pages.has(page) ? page : 'overview';
  const survey = live('cluster', { load: async (before) => judge(await request('console/cluster'), before) });
  const stale = Boolean(survey.error || survey.data?.blind) || Date.now() - survey.at > staleAfter;
  document.title = `${capital(name)} · Troupe`;
  return [
    h('header.top',
      h('span.brand', h('img', { src: 'console/page/icon.svg', alt: '' }), 'Troupe'),
      h('nav', { 'aria-label': 'Pages' }, [...pages.keys()].map((each) =>
        h('a', { href: link(each), 'aria-current': each === name && 'page' }, capital(each)))),
      h('span.cluster-id', { title: 'Cluster id' }, survey.data?.id),
      h('span', { role: 'status' }, connection(survey, stale))),
    h('div.notices', { role: 'alert' }, stale ? staleness(survey) : survey.data?.quorum.lost && lostQuorum()),
    h('main', { key: name, class: `${name}${stale ? ' stale' : ''}` },
      survey.data ? pages.get(name)(survey.data, params) : empty('Asking the brokers…')),
    h('footer.dock', h('div', { role: 'status' }, outcome()), name !== 'faults' && faultsBar()),
  ];
}

function connection(survey, stale) {
  if (survey.lost) return status('bad', 'Disconnected');
  if (stale) return status('warn', 'Stale');
  return survey.data ? status('good', 'Live') : status('idle', 'Connecting');
}

function staleness({ lost, error, data }) {
  const shown = data?.id ? ` This is the cluster as it was at ${clock(data.time)}.` : '';
  if (lost) return notice('bad', 'The console has lost its server.', `It keeps trying; any other broker’s console shows the same cluster.${shown}`);
  if (data?.blind && !error) return notice('bad', 'No broker answers.', data.id ? `Partitions and groups are as they were at ${clock(data.time)}.` : '');
  return notice('warn', 'This view is stale.', sentence(error ?? 'the brokers are slow to answer') + shown);
}

const lostQuorum = () => notice('bad', 'The metadata quorum is lost.',
  'No leader can be elected and no ISR can change until a majority of the voters is back.');

addEventListener('hashchange', ({ oldURL, newURL }) => oldURL.split('?')[0] !== newURL.split('?')[0] && scrollTo(0, 0));
mount(document.getElementById('console'), frame);
