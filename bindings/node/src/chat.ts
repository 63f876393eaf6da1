// Messages and their options, as the library takes them, and `getFormattedChat`.
import { Backend } from './backend';
import { Chat, ChatDescription, choose, native, TOOL_CHOICES } from './native';
import { ChatMessage, ChatOptions, FormattedChatResult } from './types';

/** llama.cpp's numbers for a reply that is all content, and for one that is parsed by its template's format. */
export const [CONTENT_ONLY, PARSED] = [0, 2];

/** A chat with all that decides how its reply is read. As JSON, it is a `chat_parser`. */
export interface ChatPlan {
  chat: Chat;
  toolChoice: number;
  singleCall: boolean;
  splitsReasoning: boolean;
  schema?: string;
}

export function schemaOf({ response_format: format }: ChatOptions): string | undefined {
  if (!format?.type || choose(['text', 'json_object', 'json_schema'], format.type, 'response_format.type') === 0) return;
  return JSON.stringify(format.json_schema?.schema ?? format.schema ?? { type: 'object' });
}

export function planChat(backend: Backend, messages: ChatMessage[], template: string | undefined, options: ChatOptions): ChatPlan {
  if (!Array.isArray(messages)) throw new TypeError('`messages` must be an array');
  const { tools, force_pure_content: isPure } = options;
  const toolChoice = choose(TOOL_CHOICES, options.tool_choice ?? 'none', 'tool_choice');
  return {
    chat: {
      messages: JSON.stringify(messages),
      tools: tools?.length ? JSON.stringify(tools) : undefined,
      variables: JSON.stringify({ enable_thinking: options.enable_thinking ?? true, ...options.chat_template_kwargs }),
      chat_template: template || backend.options.chat_template || undefined,
      noGenerationPrompt: options.add_generation_prompt === false,
    },
    toolChoice: isPure || !tools?.length ? 0 : toolChoice,
    singleCall: !options.parallel_tool_calls,
    splitsReasoning: !isPure && (options.reasoning_format ?? 'none') !== 'none',
    schema: schemaOf(options),
  };
}

export function readChatParser(text: string): ChatPlan {
  const plan = JSON.parse(text);
  if (typeof plan?.chat?.messages !== 'string') throw new TypeError('`chat_parser` must come from `getFormattedChat`');
  return plan;
}

export function isParsed(plan: ChatPlan, description: ChatDescription): boolean {
  return description.reasoning_open !== '' || (plan.toolChoice > 0 && description.calls);
}

export function formatChat(backend: Backend, plan: ChatPlan, asJinja: boolean): FormattedChatResult {
  const prompt = native.chatTextSync(backend.model, plan.chat);
  const media = { has_media: false, media_paths: [] };
  if (!asJinja) return { type: 'llama-chat', prompt, ...media };

  const description: ChatDescription = JSON.parse(native.describeChatSync(backend.model, plan.chat));
  const closed = native.chatTextSync(backend.model, { ...plan.chat, noGenerationPrompt: true });
  let shared = 0;
  while (shared < closed.length && closed[shared] === prompt[shared]) ++shared;
  const openings = plan.chat.tools ? description.call_openings : [];
  return {
    type: 'jinja',
    prompt,
    ...media,
    chat_format: isParsed(plan, description) ? PARSED : CONTENT_ONLY,
    grammar: '',
    grammar_lazy: openings.length > 0 && TOOL_CHOICES[plan.toolChoice] !== 'required',
    grammar_triggers: openings.map((value) => ({ type: 1, value, token: -1 })),
    preserved_tokens: [description.reasoning_open, description.reasoning_close, ...openings].filter(Boolean),
    additional_stops: [],
    generation_prompt: prompt.slice(shared),
    thinking_forced_open: description.starts_in_reasoning,
    thinking_start_tag: description.reasoning_open,
    thinking_end_tag: description.reasoning_close,
    chat_parser: JSON.stringify(plan),
  };
}
