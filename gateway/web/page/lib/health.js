// Judges a survey: what state each thing is in, and which to show first.

export const partitionStates = {
  offline: { label: 'Offline', tone: 'bad' },
  short: { label: 'Below min ISR', tone: 'bad' },
  silent: { label: 'Leader silent', tone: 'warn' },
  under: { label: 'Under-replicated', tone: 'warn' },
  healthy: { label: 'In sync', tone: 'good' },
};
const gravity = Object.keys(partitionStates);

function partitionState(p) {
  const inSync = p.replicas.filter((r) => r.in_sync).length;
  if (p.leader < 0) return 'offline';
  if (inSync < p.min_insync_replicas) return 'short';
  if (p.high_watermark < 0) return 'silent';
  return inSync < p.replicas.length ? 'under' : 'healthy';
}

// span is the stretch of offsets that a partition's replicas hold between them.
function span(p) {
  const heard = p.replicas.filter((r) => r.end_offset >= 0);
  const from = heard.length ? Math.min(...heard.map((r) => r.start_offset)) : 0;
  return { from, length: Math.max(from, ...heard.map((r) => r.end_offset)) - from };
}

function judgePartitions(partitions) {
  const longest = new Map();
  for (const p of partitions) {
    Object.assign(p, span(p), { name: `${p.topic}/${p.partition}`, state: partitionState(p) });
    p.internal = p.topic === '__consumer_offsets' || p.topic === '__transaction_state';
    longest.set(p.topic, Math.max(longest.get(p.topic) ?? 1, p.length));
  }
  for (const p of partitions) p.longestInTopic = longest.get(p.topic);
  return partitions.toSorted((a, b) => gravity.indexOf(a.state) - gravity.indexOf(b.state) || a.internal - b.internal);
}

function judgeGroups(groups) {
  for (const g of groups) {
    if (g.silent) g.state = 'Not answering';
    g.lag = g.positions.reduce((sum, p) => sum + Math.max(p.lag, 0), 0);
    g.lagIsPartial = g.silent || g.positions.some((p) => p.lag < 0);
    g.tone = { Stable: 'good', Empty: 'idle', Dead: 'idle' }[g.state] ?? 'warn';
  }
  // Lag changes every second, so it sorts only by its number of digits.
  const rank = (g) => (g.tone === 'warn' ? 100 : 0) + Math.max(3, String(g.lag).length);
  return groups.toSorted((a, b) => rank(b) - rank(a));
}

function judgeBrokers(brokers, partitions) {
  const byID = new Map(brokers.map((b) => [b.id, Object.assign(b, { leads: 0, holds: 0, inSync: 0 })]));
  for (const p of partitions) {
    for (const r of p.replicas) {
      const b = byID.get(r.broker) ?? {};
      b.holds++;
      b.inSync += r.in_sync;
      b.leads += p.leader === r.broker;
    }
  }
  for (const b of brokers) {
    if (b.silence) Object.assign(b, { label: 'Not answering', tone: 'bad' });
    else if (!b.serving) Object.assign(b, { label: 'Not serving', tone: 'warn' });
    else if (b.fenced) Object.assign(b, { label: 'Fenced', tone: 'warn' });
    else if (b.disk_full) Object.assign(b, { label: 'Disk full', tone: 'warn' });
    else Object.assign(b, { label: 'Serving', tone: 'good' });
  }
  return brokers;
}

// A survey that no broker answered is blind: it says nothing of topics or groups, so the one before stands in.
export function judge(survey, before) {
  const blind = survey.brokers.every((b) => b.silence);
  const { cluster_id: id, time, quorum, placed = survey.partitions ?? [], groups = [] } = (blind && before) || survey;
  return {
    id, time, blind, placed,
    quorum: blind ? { voters: quorum.voters } : quorum,
    partitions: judgePartitions(placed),
    groups: judgeGroups(groups),
    brokers: judgeBrokers(survey.brokers, placed),
  };
}
