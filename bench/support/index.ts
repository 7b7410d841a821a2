export { withEtcd } from './etcd';
export { interleave, measure, median, nothing, percentile, type Sample } from './measure';
export { figure, printSamples, printTable } from './report';
