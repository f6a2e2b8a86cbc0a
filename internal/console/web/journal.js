// The journal: both logs, the figures beside them, and the snapshot button.

import { get, post } from './api.js';
import { showCluster } from './cluster.js';
import { onFork } from './connection.js';
import { startDigest } from './digest.js';
import { byId, oneAtATime, setText, showOutcome } from './dom.js';
import { showFigures } from './figures.js';
import { count, moment } from './format.js';
import { showHealth } from './health.js';
import { followJournal, openRecord } from './history.js';
import { showWriter } from './inputs.js';
import { Log } from './log.js';
import { refreshNow, watch } from './poll.js';
import { reportConcerns } from './safety.js';

const outcome = byId('snapshot-outcome');

// snapshotFailedAt is when the button last got an error, if that is still shown.
let snapshotFailedAt;

export function startJournal() {
  const input = new Log(byId('input-log'), { title: 'Input log', about: 'every input, in order', noun: 'input', onOpen: openRecord });
  const events = new Log(byId('events-log'), { title: 'Event log', about: 'what came of them', noun: 'event', onOpen: openRecord });
  const doubt = text => reportConcerns('timeline', [{ level: 'unknown', text }]);
  watch(async () => {
    const timeline = await get('timeline');
    const { status } = timeline;
    const cursors = Object.entries(status.cursors).map(([name, seq]) => ({ name, seq }));
    input.show({ ...status.input, spans: timeline.input, snapshots: status.snapshots.map(s => s.input_seq), cursors: [] }, timeline);
    events.show({ ...status.events, spans: timeline.events, snapshots: status.snapshots.map(s => s.event_seq), cursors }, timeline);
    showLineage(status);
    showPruned(status);
    showCluster(status);
    showFigures(timeline);
    showHealth(timeline);
    showWriter(timeline);
    reportConcerns('timeline', []);
    clearSnapshotError(status);
    followJournal(status);
  }, {
    errorLine: byId('journal-error'),
    onError: () => doubt('its status cannot be read'),
    onLate: () => doubt('its status is overdue'),
    lateAfter: 10_000,
  });
  const button = byId('snapshot');
  button.addEventListener('click', () => oneAtATime(button, takeSnapshot));
  onFork(() => showOutcome(outcome, ''));
  startDigest();
}

function showLineage({ parent, fork }) {
  const line = byId('lineage');
  line.hidden = !parent;
  line.title = parent ?? '';
  setText(line, parent ? `Forked from journal ${parent.slice(0, 8)} after input ${count(fork)}. The two share their history up to there.` : '');
}

function showPruned({ pruned }) {
  const line = byId('pruned');
  line.hidden = !pruned;
  setText(line, pruned ? `History begins at input ${count(pruned.first_input)} and event ${count(pruned.first_event)}. `
    + `All before that, up to ${moment(pruned.pruned_until)}, has been pruned.` : '');
}

async function takeSnapshot() {
  snapshotFailedAt = undefined;
  showOutcome(outcome, 'Writing it…');
  try {
    const { input_seq: seq } = await post('snapshots');
    showOutcome(outcome, seq ? `Taken at input ${count(seq)}.` : 'There is no input to take one of yet.');
  } catch (error) {
    showOutcome(outcome, error.message, true);
    snapshotFailedAt = performance.now();
  }
  refreshNow();
}

// clearSnapshotError leaves the error for as long as its cause lasts, and long enough to be read.
function clearSnapshotError({ failures = [], writer }) {
  const lasts = writer.refusing || failures.some(failure => failure.task === 'snapshot');
  if (!lasts && performance.now() - snapshotFailedAt > 4000) {
    snapshotFailedAt = undefined;
    showOutcome(outcome, '');
  }
}
