// Takes the server's pulse: whether it answers, whether it takes inputs, and whether it
// still has the history that this page has shown.

import { get } from './api.js';
import { byId, setText } from './dom.js';
import { count, sentence } from './format.js';
import { refreshNow, watch } from './poll.js';
import { reportConcerns } from './safety.js';
import { nameOf, recall, remember } from './session.js';

// With a second between requests, a server that hangs is noticed within 3.5 seconds.
const lateAfter = 2500;

const forkListeners = [];
let healthy = false;
let clockOffset = 0;
// seen is the last pulse.
let seen;

// onFork calls listener whenever seqs and results that the page has shown may no longer hold.
export const onFork = listener => forkListeners.push(listener);

// takesInputs says whether the server answered last time, and was not refusing inputs.
export const takesInputs = () => healthy;

// lastInput is an input that the journal is known to have had by now.
export const lastInput = () => seen?.last_input ?? 0;

// serverTime is Date.now by the server's clock.
export const serverTime = () => Date.now() + clockOffset;

// watchConnection takes the words with which the banner begins while inputs are refused.
export function watchConnection(user, stopped) {
  seen = recall('pulse');
  watch(async () => {
    const pulse = await get('pulse', seen?.position && { seen: seen.position });
    if (nameOf(pulse) !== nameOf(user)) return location.reload();
    const wasLost = document.body.dataset.connection === 'lost';
    clockOffset = Date.parse(pulse.time) - Date.now();
    showConnected(pulse.refusing && sentence(`${stopped}: ${pulse.refusing}`));
    byId('journal-id').title = pulse.journal;
    setText(byId('journal-id'), `journal ${pulse.journal.slice(0, 8)}`);
    const fork = seen && describeFork(seen, pulse);
    seen = pulse;
    remember('pulse', pulse);
    if (fork) showFork(fork);
    if (fork || wasLost) refreshNow();
  }, {
    onError: error => showLost('Reconnecting', error.message),
    onLate: () => showLost('Stale', 'The server has stopped answering.'),
    lateAfter,
    longestPause: 1000,
  });
}

export function showConnected(refusal = '') {
  healthy = !refusal;
  show(refusal ? 'refusing' : 'connected', refusal ? 'Refusing inputs' : 'Connected', refusal);
  reportConcerns('connection', refusal ? [{ level: 'warning', text: 'new inputs are refused' }] : []);
}

export function showLost(label, cause) {
  healthy = false;
  show('lost', label, `${cause} This page shows what it last saw, and keeps trying.`);
  reportConcerns('connection', [{ level: 'unknown', text: 'the server does not answer' }]);
}

function show(state, label, banner) {
  byId('connection').dataset.state = document.body.dataset.connection = state;
  setText(byId('connection'), label);
  setText(byId('outage'), banner);
}

// describeFork gives nothing if now continues the history that the page saw before.
function describeFork(before, now) {
  const [was, is] = [before.journal.slice(0, 8), now.journal.slice(0, 8)];
  const shared = now.fork?.last_shared_event;
  const shorter = now.last_input < before.last_input;
  const end = shorter ? ` It now ends at input ${count(now.last_input)}, and this page had seen input ${count(before.last_input)}.` : '';
  if (now.journal === before.journal) {
    if (!now.fork && !shorter) return '';
    return `The history has forked: the folder of journal ${is} was replaced by an older copy.${end} Records that this page showed are gone.`;
  }
  if (now.parent !== before.journal && now.fork && shared === 0) {
    return `The server now has another journal, ${is}. Until now this page showed ${was}.`;
  }
  const loss = now.fork ? ` The events after ${count(shared)} that this page showed are gone.` : '';
  return `The history has forked: the server now has journal ${is} in place of ${was}, as after a restore or a start from a backup.${end}${loss}`;
}

function showFork(text) {
  byId('fork-note').hidden = false;
  setText(byId('fork-text'), text);
  forkListeners.forEach(listener => listener());
}

byId('fork-dismiss').addEventListener('click', () => {
  byId('fork-note').hidden = true;
});
