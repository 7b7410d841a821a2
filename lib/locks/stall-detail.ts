import { LossDetail, NESTING, quote } from '../errors';
import { isAwaitedInProcess } from '../queue/admission';

const seconds = (ms: number) => `${(ms / 1000).toFixed(1)} s`;

/** Says what is known of why work has stalled. */
export function explainStall(
  names: readonly string[],
  { grantedAt, progressAt }: { grantedAt: number; progressAt: number | undefined },
  now: number,
): LossDetail {
  const progress =
    progressAt === undefined
      ? `It has reported none since the grant, ${seconds(now - grantedAt)} ago.`
      : `Its last progress was ${seconds(now - progressAt)} ago.`;
  const awaited = names.find(isAwaitedInProcess);
  if (awaited === undefined) return new LossDetail(progress);
  return new LossDetail(
    `${progress} A caller in this same process is waiting for ${quote(awaited)}. ${NESTING}.`,
  );
}
