// What a model's file says of it.
import { Backend } from './backend';
import { ChatDescription, Handle, native, Part } from './native';
import { GGUFModelInfo, ModelInfo, TemplateAbilities } from './types';

const VOCABULARY_ARRAY = /^tokenizer\.ggml\.(tokens|token_type|merges|scores|precompiled_charsmap)$/;
const TEMPLATE = 'tokenizer.chat_template';

function metadataOf(model: Handle<'model'>): Record<string, string> {
  const keys = native.modelKeys(model).filter((key) => !VOCABULARY_ARRAY.test(key));
  return Object.fromEntries(keys.map((key) => [key, native.modelValue(model, key)]));
}

// Nothing if the template is faulty.
function abilitiesOf(model: Handle<'model'>, template: string | undefined): TemplateAbilities | undefined {
  if (!template) return;
  let description: ChatDescription;
  try {
    const messages = JSON.stringify([{ role: 'user', content: 'Hello' }]);
    description = JSON.parse(native.describeChatSync(model, { messages, chat_template: template }));
  } catch {
    return;
  }
  const tools = template.includes('tools');
  return {
    tools,
    toolCalls: tools && description.calls,
    systemRole: description.system_role,
    parallelToolCalls: tools && description.parallel_calls,
  };
}

export function describeModel({ model, options }: Backend): ModelInfo {
  const metadata = metadataOf(model);
  const weights = options.vocab_only ? undefined : native.modelInfo(model);
  const usual = abilitiesOf(model, options.chat_template || metadata[TEMPLATE]);
  const forTools = abilitiesOf(model, metadata[`${TEMPLATE}.tool_use`]);
  return {
    desc: weights?.description ?? '',
    nEmbd: weights?.width ?? 0,
    nParams: weights?.parameters ?? 0,
    size: weights?.bytes ?? 0,
    is_recurrent: !!weights?.hasState && !weights.hasRows,
    is_hybrid: !!weights?.hasState && weights.hasRows,
    isChatTemplateSupported: !!usual,
    chatTemplates: {
      llamaChat: !!usual,
      jinja: {
        default: !!usual,
        defaultCaps: usual ?? { tools: false, toolCalls: false, systemRole: true, parallelToolCalls: false },
        toolUse: !!forTools,
        ...(forTools && { toolUseCaps: forTools }),
      },
    },
    metadata,
  };
}

export async function loadLlamaModelInfo(path: string): Promise<GGUFModelInfo> {
  const model = await native.loadModel({ model: path, part: Part.metadata });
  try {
    return metadataOf(model);
  } finally {
    await native.free(model);
  }
}
