// Numbers and messages as text.

export const formatSigned = (value) => (value < -0.005 ? "−" : "+") + Math.abs(value).toFixed(2);

// `mate` is the number of moves to a proven win, negative if the second player has it.
export const formatMate = (mate) => `#${mate < 0 ? "−" : ""}${Math.abs(mate)}`;

export const formatPercent = (fraction) => `${Math.round(100 * fraction)}%`;

export const formatSentence = (text) => text[0].toUpperCase() + text.slice(1) + (text.endsWith(".") ? "" : ".");
