export { targetContract } from './contract/contract';
export type { ContractCheck, Pruning, Streaming, TargetHarness, Trial } from './contract/harness';
export { memoryClient, type MemoryClient, type MemoryClientOptions } from './memory/client';
