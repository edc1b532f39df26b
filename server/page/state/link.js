// The URL's fragment: `#model`, or `#model/game` with a whole game as compressed JSON.

const BASE64_OPTIONS = { alphabet: "base64url", omitPadding: true };
const MAX_DECODED_BYTES = 8 << 20;

export const formatFragment = (modelName) => `#${encodeURIComponent(modelName)}`;

export function parseFragment(fragment) {
  const [encodedName, encodedGame] = fragment.slice(1).split("/");
  // Unlike decodeURIComponent, URLSearchParams accepts a stray percent sign.
  return { modelName: new URLSearchParams(`name=${encodedName}`).get("name"), encodedGame };
}

export async function createLink(modelName, { tree, isFlipped }) {
  const { record, currentIndex } = tree.serialize();
  // The server restores the omitted fields when it checks the moves.
  const nodes = record.nodes.map(({ label, first_player, ...fields }) => fields);
  const json = JSON.stringify({ record: { ...record, nodes }, currentIndex, isFlipped });
  const bytes = await new Response(new Blob([json]).stream().pipeThrough(new CompressionStream("deflate"))).bytes();
  return new URL(`${formatFragment(modelName)}/${bytes.toBase64(BASE64_OPTIONS)}`, location).href;
}

function createSizeLimiter() {
  let byteCount = 0;
  return new TransformStream({
    transform(chunk, controller) {
      byteCount += chunk.length;
      if (byteCount > MAX_DECODED_BYTES) throw new RangeError();
      controller.enqueue(chunk);
    },
  });
}

// Return the `record`, `currentIndex` and `isFlipped` of a link. The record is not yet validated.
export async function decodeGame(encodedGame) {
  try {
    const stream = new Blob([Uint8Array.fromBase64(encodedGame, BASE64_OPTIONS)]).stream()
      .pipeThrough(new DecompressionStream("deflate"))
      .pipeThrough(createSizeLimiter());
    const { record, currentIndex, isFlipped } = await new Response(stream).json();
    return { record, currentIndex: Number(currentIndex), isFlipped: Boolean(isFlipped) };
  } catch {
    throw new Error("The link is incomplete or damaged, or its game is too large.");
  }
}
