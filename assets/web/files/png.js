// The text chunks of a PNG file, where Tavern keeps a card.

const SIGNATURE = [0x89, 0x50, 0x4e, 0x47, 0x0d, 0x0a, 0x1a, 0x0a];
// Length and type before a chunk's data, and a checksum after it.
const HEAD_BYTES = 8;
const CHECKSUM_BYTES = 4;

/** @param {Uint8Array} bytes */
export const isPng = (bytes) => SIGNATURE.every((byte, at) => bytes[at] === byte);

/** By keyword, in lower case. @param {Uint8Array} bytes */
export function textChunks(bytes) {
  const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  const latin1 = new TextDecoder("latin1");
  /** @type {Map<string, string>} */
  const texts = new Map();
  for (let at = SIGNATURE.length; at + HEAD_BYTES <= bytes.length; ) {
    const start = at + HEAD_BYTES;
    const end = start + view.getUint32(at);
    const type = latin1.decode(bytes.subarray(at + 4, start));
    if (type === "IEND") return texts;
    if (type === "tEXt") {
      const [keyword, text = ""] = latin1.decode(bytes.subarray(start, end)).split("\0");
      texts.set(keyword.toLowerCase(), text);
    }
    at = end + CHECKSUM_BYTES;
  }
  throw new Error("the image is cut off. Download it again");
}
