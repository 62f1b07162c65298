// Where a text may be cut between two requests for speech. The server does the rest.

// A line's end, or a sentence's with whatever closes around it. A fence opens or closes code.
const MARKS = /^ {0,3}(?<fence>```|~~~)|\n|[.!?…]["'”’)\]*_]*(?= )|[。！？]/gm;
// A full stop after these need not end a sentence: "Dr", "Prof", "J", "e.g", "vs", "2".
const ABBREVIATION = /(?:^|[\s.("*_])(?:\p{Lu}\p{Ll}{0,3}|\p{L}|vs|etc|approx|\d+)$/u;
// It is not read aloud, and a long block must not be cut, or its rest would be.
const CODE = /^ {0,3}(```|~~~).*?(^ {0,3}\1[^\n]*|$(?!.))/gms;
const PIECE_CHARACTERS = 400;
// Well within the server's limit.
const MOST_CHARACTERS = 8000;

/** The ends of the sentences and lines that are complete. None lies within code.
 * @param {string} text */
export function* ends(text) {
  let isCode = false;
  for (const { 0: mark, index, groups } of text.matchAll(MARKS)) {
    const isShortened =
      mark[0] === "." && ABBREVIATION.test(text.slice(Math.max(0, index - 8), index));
    if (groups?.fence) isCode = !isCode;
    else if (!isCode && !isShortened) yield index + mark.length;
  }
}

/** Some sentences at a time. @param {string} text */
export function* pieces(text) {
  let start = 0;
  for (const end of [...ends(text), text.length]) {
    if (end - start < PIECE_CHARACTERS && end < text.length) continue;
    const piece = text.slice(start, end).replace(CODE, "");
    for (let at = 0; piece.trim() && at < piece.length; at += MOST_CHARACTERS) {
      yield piece.slice(at, at + MOST_CHARACTERS);
    }
    start = end;
  }
}
