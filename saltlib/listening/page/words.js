// Optional replacements for the entries of messages.js, as in `en: { title: "Our listening test" }`.
// Consent text belongs in consent.txt, beside this test's directory.
const WORDS = {
  ko: {},
  en: {},
};
