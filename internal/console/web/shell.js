// Commands that the page suggests, written so that they can be pasted into a shell.

import { element } from './dom.js';

const quote = word => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);

// commandLine takes the timeline, which names the program and the journal's folder.
export function commandLine({ program, dir = 'FOLDER' }, ...words) {
  return element('code', 'command', [program, ...[...words, '--dir', dir].map(quote)].join(' '));
}
