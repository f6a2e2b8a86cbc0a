// The book as it was after an input, for the history browser.

import { get } from '../api.js';
import { byId, element } from '../dom.js';
import { count } from '../format.js';
import { depth, describeSpread, largestQty, showSide } from './book.js';

export async function stateAt(input, events) {
  // A cancel names no symbol, but its event does.
  const symbol = [input, ...events].find(record => record.symbol)?.symbol ?? byId('symbol').value;
  if (input.seq === 0 || ['', '.', '..'].includes(symbol)) return null;
  const title = element('h3', '', `Book of ${symbol} after input ${count(input.seq)}`);
  title.id = 'past-book-title';
  const book = await get(`books/${encodeURIComponent(symbol)}`, { depth, at: input.seq }).catch(error => {
    if (error.status !== 404) throw error;
  });
  return element('div', '', title, book ? table(book) : element('p', 'quiet', 'It was not listed then.'));
}

function table(book) {
  const heading = (text, className) => Object.assign(element('th', className, text), { scope: 'col' });
  const [asks, bids, largest] = [element('tbody', 'sell'), element('tbody', 'buy'), largestQty([...book.bids, ...book.asks])];
  showSide(asks, 'Ask', book.asks.toReversed(), book, largest);
  showSide(bids, 'Bid', book.bids, book, largest);
  const spread = Object.assign(element('td', 'spread quiet', describeSpread(book.bids[0], book.asks[0], book)), { colSpan: 3 });
  const node = element('table', '',
    element('thead', '', element('tr', '', heading('Side', ''), heading('Price', 'number'), heading('Quantity', 'number'))),
    asks, element('tbody', '', element('tr', '', spread)), bids);
  node.id = 'past-book';
  node.setAttribute('aria-labelledby', 'past-book-title');
  return node;
}
