// Between a form and a command, whose fields have the same names.

// fieldsOf leaves out the fields that are empty.
export function fieldsOf(form) {
  return Object.fromEntries([...new FormData(form)].map(([name, value]) => [name, value.trim()]).filter(([, value]) => value !== ''));
}

// inWordsOf gives a function that puts the form's labels in place of the fields that the
// server names in an error.
export function inWordsOf(form) {
  return message => message.replace(/field "(\w+)"( is missing from "\w+")?/i, (whole, name, missing) => {
    const label = form.elements[name]?.labels?.[0].firstChild.textContent.trim();
    return label ? label + (missing ? ' is empty' : '') : whole;
  });
}
