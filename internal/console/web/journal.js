// The journal: both logs, the figures beside them, and the snapshot button.

import { get, post } from './api.js';
import { byId, oneAtATime, setText, showOutcome } from './dom.js';
import { showFigures } from './figures.js';
import { count } from './format.js';
import { Log } from './log.js';
import { showTroubles } from './troubles.js';

export class Journal {
  #input;
  #events;

  // onOpen gets "input" or "event", and a seq. onChange follows a snapshot.
  constructor({ onOpen, onChange }) {
    this.#input = new Log(byId('input-log'), { title: 'Input log', about: 'every command, in order', noun: 'input', onOpen });
    this.#events = new Log(byId('events-log'), { title: 'Event log', about: 'what came of them', noun: 'event', onOpen });
    const button = byId('snapshot');
    button.addEventListener('click', () => oneAtATime(button, () => takeSnapshot().then(onChange)));
  }

  // refresh resolves to the journal's status.
  async refresh() {
    const timeline = await get('timeline');
    const { status } = timeline;
    const cursors = Object.entries(status.cursors).map(([name, seq]) => ({ name, seq }));
    const bucket = Boolean(status.bucket);
    this.#input.show({ ...status.input, bucket, spans: timeline.input, snapshots: status.snapshots.map(s => s.input_seq), cursors: [] });
    this.#events.show({ ...status.events, bucket, spans: timeline.events, snapshots: status.snapshots.map(s => s.event_seq), cursors });
    showLineage(status);
    showFigures(timeline);
    showTroubles(timeline);
    return status;
  }
}

function showLineage({ parent, fork }) {
  const line = byId('lineage');
  line.hidden = !parent;
  line.title = parent ?? '';
  setText(line, parent ? `Forked from journal ${parent.slice(0, 8)} after input ${count(fork)}. The two share their history up to there.` : '');
}

async function takeSnapshot() {
  const outcome = byId('snapshot-outcome');
  showOutcome(outcome, 'Writing it…');
  try {
    const { input_seq: seq } = await post('snapshots');
    showOutcome(outcome, seq ? `Taken at input ${count(seq)}.` : 'There is no input to take one of yet.');
  } catch (error) {
    showOutcome(outcome, error.message, true);
  }
}
