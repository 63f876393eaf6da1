// The library's log. While it is off, warnings and errors go to stderr.
import { native } from './native';

type Listener = (level: string, text: string) => void;

const listeners = new Set<{ listen: Listener }>();
let isEnabled = false;

export async function toggleNativeLog(enable: boolean): Promise<void> {
  isEnabled = enable;
  native.setLog(enable ? (level, line) => listeners.forEach(({ listen }) => listen(level, `${line}\n`)) : undefined);
}

export function isNativeLogEnabled(): boolean {
  return isEnabled;
}

export function addNativeLogListener(listen: Listener): { remove: () => void } {
  const listener = { listen };
  listeners.add(listener);
  return { remove: () => void listeners.delete(listener) };
}
