// Writes the public API of each entry point to api/. With --check, fails where that would change it.
import { mkdirSync, readFileSync } from 'node:fs';
import { resolve } from 'node:path';
import { CompilerState, Extractor, ExtractorConfig } from '@microsoft/api-extractor';

const check = process.argv.includes('--check');
const { exports } = JSON.parse(readFileSync('package.json', 'utf8'));
const entries = Object.entries(exports)
  // The heartbeat thread's file is an entry point for bundlers, and exports nothing.
  .filter(([path, file]) => file.endsWith('.js') && path !== './heartbeat')
  .map(([path, file]) => ({
    name: path.slice(2) || 'index',
    types: resolve(file.replace(/js$/, 'd.ts')),
  }));

const silent = { logLevel: 'none' };
const configs = entries.map(({ name, types }) =>
  ExtractorConfig.prepare({
    packageJsonFullPath: resolve('package.json'),
    configObject: {
      projectFolder: resolve('.'),
      mainEntryPointFilePath: types,
      compiler: { tsconfigFilePath: resolve('tsconfig.build.json'), skipLibCheck: true },
      newlineKind: 'lf',
      apiReport: {
        enabled: true,
        reportFileName: name,
        reportFolder: resolve('api'),
        reportTempFolder: resolve('.cache/api'),
        includeForgottenExports: true,
      },
      messages: {
        compilerMessageReporting: { default: { logLevel: 'error' } },
        extractorMessageReporting: { default: silent },
        tsdocMessageReporting: { default: silent },
      },
    },
  }),
);

mkdirSync('api', { recursive: true });
const additionalEntryPoints = entries.map(({ types }) => types);
const compilerState = CompilerState.create(configs[0], { additionalEntryPoints });
const results = configs.map((config) =>
  Extractor.invoke(config, { compilerState, localBuild: !check, printApiReportDiff: check }),
);
if (results.some(({ succeeded }) => !succeeded)) {
  console.error('The public API differs from api/. If that is meant, run `npm run api`.');
  process.exitCode = 1;
}
