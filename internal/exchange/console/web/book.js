// The depth of one book, with the best prices in the middle.

import { get } from '../api.js';
import { fromUnits, padLike, units } from './decimal.js';
import { byId, element, setText, syncList } from '../dom.js';

export const depth = 5;

export const largestQty = levels => levels.reduce((most, level) => (units(level.qty) > most ? units(level.qty) : most), 1n);

export async function refreshBook(listing) {
  // An old journal may have a symbol that a browser takes for a step in the path.
  const unreadable = ['.', '..'].includes(listing?.symbol);
  const { bids, asks } = listing && !unreadable ? await get(`books/${encodeURIComponent(listing.symbol)}`, { depth }) : { bids: [], asks: [] };
  const largest = largestQty([...bids, ...asks]);
  // Each side always has all its rows, so that the middle stays still.
  const rows = levels => Array.from({ length: depth }, (_, i) => levels[i]);
  // After a failed refresh this is not the symbol that is chosen.
  setText(byId('book-title'), listing ? `Book of ${listing.symbol}` : 'Book');
  showSide(byId('asks'), 'Ask', rows(asks).reverse(), listing, largest);
  showSide(byId('bids'), 'Bid', rows(bids), listing, largest);
  setText(byId('spread'), unreadable ? 'A browser cannot ask for a book of this name.' : describeSpread(bids[0], asks[0], listing));
}

export function showSide(body, side, levels, listing, largest) {
  syncList(body, levels, {
    key: (_, i) => i,
    create: () => element('tr', '', element('td', 'side'), element('td', 'number'), element('td', 'number bar')),
    update(row, level) {
      const cells = level ? [side, padLike(level.price, listing.tick), padLike(level.qty, listing.lot)] : ['', '', ''];
      cells.forEach((text, i) => setText(row.cells[i], text));
      row.style.setProperty('--share', `${level ? 100n * units(level.qty) / largest : 0}%`);
    },
  });
}

export function describeSpread(bid, ask, listing) {
  if (bid && ask) return `spread ${padLike(fromUnits(units(ask.price) - units(bid.price)), listing.tick)}`;
  if (bid || ask) return bid ? 'no asks' : 'no bids';
  return 'The book is empty.';
}
