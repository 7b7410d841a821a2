export {
  FencedError,
  LockClosedError,
  LockClusterError,
  LockDeniedError,
  LockError,
  LockHeldError,
  LockLostError,
  LockUnavailableError,
  WriteUnknownError,
  type LockName,
  type LossDetails,
  type LossReason,
} from './errors';
export type { Content } from './fencing/content';
export {
  FenceDamagedError,
  TargetRefusedError,
  TargetTimeoutError,
  TargetUnsupportedError,
  WriteMisuseError,
} from './fencing/errors';
export type { CallOptions } from './fencing/limits';
export { pruneFences, type PruneOptions, type PruneResult } from './fencing/prune';
export type { Call, Fence, Target, Write } from './fencing/target';
export {
  casTarget,
  type CasRecord,
  type CasStore,
  type CasTarget,
  type CasVersion,
} from './fencing/targets/cas';
export { etcdTarget, type EtcdChange } from './fencing/targets/etcd';
export { fileTarget, type FileTarget, type FileTargetOptions } from './fencing/targets/file';
export { fencedTimestamps, type TimestampOptions } from './fencing/timestamps';
export type { NamedToken } from './fencing/token-holder';
export { FencedWriter, type OpenOptions, type Written } from './fencing/writer';
export type { WaitOptions } from './locks/call-options';
export { LockClient, type CloseOptions, type LockClientOptions } from './locks/client';
export type { LeaseOptions } from './locks/config';
export {
  Election,
  type CampaignOptions,
  type ElectionOptions,
  type ObserveOptions,
} from './locks/election';
export type { Leader } from './locks/election-leader';
export type { ClientEvents, LockEmitter, LockEventPayloads, LockEvents } from './locks/events';
export type { Hold } from './locks/hold';
export { Lock, type AcquireOptions, type LockOptions, type ModeOptions } from './locks/lock';
export type { RunInfo, RunState } from './locks/runs/history';
export type { OnceOptions, OnceResult } from './locks/runs/run-once';
export { Semaphore, type SemaphoreOptions } from './locks/semaphore';
export { PartitionMovedError } from './partitions/errors';
export {
  Partitions,
  type PartitionExit,
  type PartitionsEvents,
  type PartitionsOptions,
  type PartitionsRunOptions,
} from './partitions/partitions';
export type { EntryInfo, LockState, NamedLockState } from './queue/inspect';
export type { RequestOptions } from './requests/deadline';
export type { CatchUp } from './schedule/catch-up';
export type { ScheduledRun } from './schedule/owed-run';
export { Schedule, type ScheduleRunOptions } from './schedule/schedule';
export type { ScheduleOptions } from './schedule/schedule-config';
export type { RunFailure, ScheduleEvents } from './schedule/schedule-events';
export type { Credentials, EtcdOptions } from './store/options';
