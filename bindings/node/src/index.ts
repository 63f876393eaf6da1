import { Backend } from './backend';
import { LlamaContext } from './context';
import { native } from './native';
import { BackendDeviceInfo, LibVariant, LlamaModelOptionsExtended } from './types';

export * from './types';
export { LlamaContext };
export { addNativeLogListener, isNativeLogEnabled, toggleNativeLog } from './log';
export { loadLlamaModelInfo } from './model_info';
export { LlamaParallelAPI } from './parallel';

/** `number` is that of the llama.cpp whose behaviour this follows. */
export const BuildInfo = { number: '10257', commit: `khipu-${native.version()}` };

/** `onProgress` gets a percentage at the start, when the file is open, and at the end. */
export async function loadModel(options: LlamaModelOptionsExtended, onProgress?: (percent: number) => void): Promise<LlamaContext> {
  onProgress?.(0);
  // There, only the CUDA variant uses a GPU unasked.
  const gpuLayers = options?.n_gpu_layers ?? (options?.lib_variant === 'cuda' ? -1 : 0);
  const backend = await Backend.load({ ...options, n_gpu_layers: gpuLayers }, () => onProgress?.(50));
  onProgress?.(100);
  return new LlamaContext(backend);
}

export async function getBackendDevicesInfo(_variant?: LibVariant): Promise<BackendDeviceInfo[]> {
  return Array.from(await native.devices(), ({ name, totalBytes }) => ({
    backend: name === 'CPU' ? 'CPU' : 'CUDA',
    type: name === 'CPU' ? 'cpu' : 'gpu',
    deviceName: name,
    maxMemorySize: totalBytes,
  }));
}

export async function isLibVariantAvailable(variant: LibVariant = 'default'): Promise<boolean> {
  return variant === 'default' || (variant === 'cuda' && (await native.devices()).length > 1);
}

/** There is one library, which is loaded with the package, so these have nothing to do. */
export async function loadModule(_variant?: LibVariant): Promise<void> {}
export const initLlama = loadModule;
