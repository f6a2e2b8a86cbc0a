// Says whether the page is in touch with the server, and which journal that has.

import { byId, setText, showOutcome } from './dom.js';

// showConnection takes the error that says that it is not, or null.
export function showConnection(error) {
  const state = error ? 'lost' : 'connected';
  byId('connection').dataset.state = document.body.dataset.connection = state;
  setText(byId('connection'), error ? 'Reconnecting' : 'Connected');
  setText(byId('outage'), error ? `${error.message} This page shows what it last saw, and keeps trying.` : '');
}

// showJournal tells the user if the journal is not the last one, whose seqs and orders
// mean nothing in it.
export function showJournal(id) {
  const label = byId('journal-id');
  if (label.title && label.title !== id) {
    setText(byId('swap-note'), `The server now has another journal, ${id.slice(0, 8)}. Until now this page showed ${label.title.slice(0, 8)}.`);
    document.querySelectorAll('.outcome').forEach(outcome => showOutcome(outcome, ''));
  }
  label.title = id;
  setText(label, `journal ${id.slice(0, 8)}`);
}
