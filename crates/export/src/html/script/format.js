// Numbers as people read them. Times are in nanoseconds.

const TIME_UNITS = ["ns", "µs", "ms", "s"];

export const whole = (number) => number.toLocaleString("en");
export const percent = (number) => `${number.toFixed(1)}%`;
export const counted = (number, noun, plural = `${noun}s`) => `${whole(number)} ${number === 1 ? noun : plural}`;

/** Three significant digits unless more are asked for, as in the terminal. */
function scaled(value, units, { step = 1000, digits = 3 } = {}) {
  let unit = 0;
  for (; Math.abs(value) >= step * 0.9995 && unit + 1 < units.length; unit++) value /= step;
  const isWhole = unit === 0 || Math.abs(value) >= 10 ** (digits - 1);
  return `${isWhole ? Math.round(value) : value.toPrecision(digits)} ${units[unit]}`;
}

export const duration = (time) => scaled(time, TIME_UNITS);

/** A duration with more digits. Steps and launches are often alike, and three digits would not tell them apart. */
export const exactDuration = (time) => scaled(time, TIME_UNITS, { digits: time < 1e4 ? 4 : 5 });

/** A moment of the run, to the microsecond. */
export const moment = (time) => `${(time / 1e6).toLocaleString("en", { minimumFractionDigits: 3 })} ms`;

export const bytes = (count) => scaled(count, ["B", "KiB", "MiB", "GiB", "TiB"], { step: 1024 });
export const rate = (unit) => (value) => scaled(value, ["", "k", "M", "G", "T", "P"].map((prefix) => `${prefix}${unit}/s`));
