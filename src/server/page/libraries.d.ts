// What the page uses of markdown-it and highlight.js.
interface MarkdownToken {
  attrs: string[][];
  attrGet(name: string): string | null;
}

interface MarkdownParser {
  core: { ruler: { push(name: string, rule: (state: { tokens: MarkdownToken[] }) => void): void } };
  validateLink(address: string): boolean;
  disable(rule: string): MarkdownParser;
  render(text: string): string;
}

declare function markdownit(options: {
  html: boolean;
  breaks: boolean;
  highlight(code: string, language: string): string;
}): MarkdownParser;

declare const hljs: {
  getLanguage(name: string): { contains?: unknown[] } | undefined;
  highlight(language: string, code: string, ignoreIllegal: boolean): { value: string };
};
