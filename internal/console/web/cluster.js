// The members of a cluster, as the node that answers knows them, and what they mean for the history's safety.

import { get } from './api.js';
import { byId, element, setText, syncList } from './dom.js';
import { count, plural } from './format.js';
import { refreshNow, watch } from './poll.js';
import { reportConcerns, reportCopies } from './safety.js';

// A member that is up is a concern from so many inputs behind.
const farBehind = 100_000;

let wanted = false;

// showCluster takes the journal's status, which says whether there is a cluster to ask about.
export function showCluster({ node }) {
  if (wanted === Boolean(node)) return;
  wanted = Boolean(node);
  byId('cluster').hidden = !wanted;
  reportConcerns('cluster', wanted ? [{ level: 'unknown', text: 'the state of its cluster is not known yet' }] : []);
  refreshNow();
}

export function startCluster() {
  const doubt = text => reportConcerns('cluster', [{ level: 'unknown', text }]);
  watch(async () => {
    const cluster = wanted && await get('cluster');
    if (cluster) showMembers(cluster);
    reportCopies('cluster', cluster ? [copiesOf(cluster)] : []);
    reportConcerns('cluster', cluster ? concernsOf(cluster) : []);
  }, {
    errorLine: byId('cluster-error'),
    onError: error => error.unreachable || doubt('the state of its cluster cannot be read'),
    onLate: () => doubt('the state of its cluster is overdue'),
    lateAfter: 10_000,
  });
}

const names = members => new Intl.ListFormat('en').format(members.map(member => member.name));
const are = members => `${names(members)} ${members.length === 1 ? 'is' : 'are'}`;
const votersOf = members => members.filter(member => member.role !== 'learner');
const onLoopback = ({ address }) => /^(127\.|localhost:|\[::1\]:)/.test(address);

function copiesOf({ members }) {
  const voters = votersOf(members);
  const promise = `An input is answered once ${Math.floor(voters.length / 2) + 1} of the cluster's ${plural(voters.length, 'voter')} have it.`;
  if (voters.length === 0) return { text: 'This node has not learned who votes in its cluster yet.' };
  if (members.every(onLoopback)) return { text: `${promise} They all run on this host.` };
  return { text: promise, elsewhere: voters.length > 1 };
}

function concernsOf({ node, leader, members, history }) {
  const voters = votersOf(members);
  const spare = voters.filter(member => member.up).length - (Math.floor(voters.length / 2) + 1);
  const down = members.filter(member => !member.up);
  const concerns = [];
  const warn = text => concerns.push({ level: 'warning', text });
  const warnOf = (some, state) => some.length > 0 && warn(`${are(some)} ${state}`);
  if (spare < 0 && !leader) {
    concerns.push({ level: 'unknown', text: `${node} cannot reach a majority, and may lack the newest inputs` });
  } else if (!leader) {
    warn('the cluster has no leader');
  }
  warnOf(down, spare === 0 ? 'down, and one more failure would stop the service' : 'down');
  const up = members.filter(member => member.up);
  warnOf(up.filter(member => member.role === 'learner'), 'not voting yet');
  warnOf(up.filter(member => member.lag >= farBehind), 'far behind');
  warnOf(up.filter(member => member.low_disk), 'short of disk space');
  if (history.missing > 0) warn(`${node} has yet to fetch ${plural(history.missing, 'older record')} from its peers`);
  if (history.damaged > 0) warn(`${node} has yet to replace ${plural(history.damaged, 'damaged segment')}`);
  return concerns;
}

function showMembers({ node, leader, term, elections, members, history }) {
  const lead = leader ? `${leader} leads, in term ${count(term)}` : 'It knows of no leader';
  setText(byId('cluster-summary'), `This is the node ${node}. ${lead}. It has seen ${plural(elections, 'election')} since it started.`);
  setText(byId('cluster-history'), history.error ? `It cannot complete its own history: ${history.error}` : '');
  syncList(byId('members'), members, {
    key: member => member.name,
    create: () => element('tr', '', Object.assign(element('th'), { scope: 'row' }), ...Array.from({ length: 5 }, () => element('td'))),
    update: (row, member) => {
      const state = member.up ? `up${member.low_disk ? ', and short of disk space' : ''}` : `down: ${member.error}`;
      const cells = [member.name, member.role, count(member.input_seq), count(member.lag), member.address, state];
      cells.forEach((text, i) => setText(row.children[i], text));
      row.dataset.role = member.role;
      row.lastChild.className = member.up ? '' : 'error';
    },
  });
}
