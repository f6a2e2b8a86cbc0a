// The order ticket.

import { post } from '../api.js';
import { fromUnits, units } from './decimal.js';
import { byId, oneAtATime, showOutcome } from '../dom.js';
import { reason } from './words.js';

const form = byId('ticket');
const outcome = byId('ticket-outcome');

let lastId = 0;
// doubtful is the last order, if it is not known whether it arrived. Sent again under the
// same id, it is refused if it is open or within the id window.
let doubtful;

export function watchTicket(symbol, onSent) {
  form.addEventListener('submit', event => {
    event.preventDefault();
    if (!symbol()) return showOutcome(outcome, 'No symbol is listed yet.', true);
    oneAtATime(byId('place'), () => place(read(symbol())).then(onSent));
  });
}

// read leaves out an empty price or tif, and the server fills in what that means.
function read(symbol) {
  const fields = [...new FormData(form)].map(([name, value]) => [name, value.trim()]).filter(([, value]) => value !== '');
  return { type: 'order', symbol, ...Object.fromEntries(fields) };
}

async function place(order) {
  const terms = JSON.stringify(order);
  const again = doubtful?.terms === terms;
  // The time in milliseconds does not repeat after a reload, and is far below 2^53.
  const id = again ? doubtful.id : (lastId = Math.max(Date.now(), lastId + 1));
  showOutcome(outcome, 'Sending…');
  try {
    const { events } = await post('commands', { ...order, id });
    doubtful = null;
    if (events[0].type !== 'rejected') showOutcome(outcome, summarize(id, events));
    else if (again && events[0].reason === 'duplicate_id') showOutcome(outcome, `Order ${id} had arrived the first time, and was not placed twice.`);
    else showOutcome(outcome, `Rejected: ${reason(events[0])}.`, true);
  } catch (error) {
    const unknown = error.outcome !== 'not_applied' && (error.status === 0 || error.status >= 500);
    if (unknown) doubtful = { terms, id };
    showOutcome(outcome, error.message + (unknown ? ' The order may have arrived. Sent again unchanged it keeps its id, which is refused if it was used lately.' : ''), true);
  }
}

function summarize(id, [accepted, ...rest]) {
  const traded = rest.filter(event => event.type === 'trade').reduce((sum, trade) => sum + units(trade.qty), 0n);
  const left = units(accepted.qty) - traded;
  const cancelled = rest.find(event => event.type === 'cancelled');
  const parts = [];
  if (traded > 0n) parts.push(`${fromUnits(traded)} traded`);
  if (left > 0n) parts.push(`${fromUnits(left)} ${cancelled ? `cancelled, as ${reason(cancelled)}` : 'on the book'}`);
  return `Order ${id} accepted: ${parts.join(', ')}.`;
}
