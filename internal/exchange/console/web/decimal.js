// Prices and quantities are exact decimals in strings. They never pass through a float.

const maxPlaces = 8;

// units gives a decimal as a BigInt count of its smallest step.
export function units(decimal) {
  const [whole, fraction = ''] = decimal.split('.');
  return BigInt(whole + fraction.padEnd(maxPlaces, '0'));
}

export function fromUnits(n) {
  const digits = String(n).padStart(maxPlaces + 1, '0');
  return `${digits.slice(0, -maxPlaces)}.${digits.slice(-maxPlaces)}`.replace(/\.?0*$/, '');
}

// shortest drops the zeros that say nothing. It leaves alone what is no plain decimal.
export const shortest = text => (/^\d+(\.\d{0,8})?$/.test(text) ? fromUnits(units(text)) : text);

// padLike gives a decimal as many places as step has, so that a column lines up.
export function padLike(decimal, step) {
  const [whole, fraction = ''] = decimal.split('.');
  const padded = fraction.padEnd((step.split('.')[1] ?? '').length, '0');
  return padded ? `${whole}.${padded}` : whole;
}
