// A colour for each number, dark enough for white text. None comes twice.

const FIRST = ["#1f6fb5", "#c2570c", "#2a8339", "#c12f45", "#7a4fc0", "#0b7f83", "#c23fb0", "#7d7508", "#8a5636", "#a3226b", "#3b3fa8", "#144d2c"];
const GOLDEN_ANGLE = 137.508;

export function colourAt(number) {
  return FIRST[number] ?? `hsl(${((number * GOLDEN_ANGLE) % 360).toFixed(1)} ${[70, 45][number % 2]}% ${[27, 34, 41][number % 3]}%)`;
}

export const tinted = (labelClass) => ({ "--colour": colourAt(labelClass.colour) });
