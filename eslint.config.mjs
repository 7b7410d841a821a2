import js from '@eslint/js';
import { defineConfig } from 'eslint/config';
import ts from 'typescript-eslint';
import noImportCycles from './scripts/no-import-cycles.mjs';

/** The folders of lib/, top to bottom. A folder imports only from those below it. */
const LAYERS = [
  'cli',
  'http',
  'testing',
  'schedule',
  'partitions',
  'fencing',
  'locks',
  'queue',
  'lease',
  'batch',
  'requests',
  'store',
];

const CORE_CLASSES = 'LockHold|Entry|Waiter|Lease|Deadline';

const layering = LAYERS.map((layer, index) => {
  const above = ['index', ...LAYERS.slice(0, index)].join('|');
  const patterns = [{ regex: `^(\\.\\./)+(${above})(/|$)`, message: 'Imports point downwards.' }];
  if (layer !== 'store') {
    patterns.push({ regex: '^(etcd3|@grpc/)', message: 'Only lib/store knows etcd3 and gRPC.' });
  }
  return {
    files: [`lib/${layer}/**`],
    rules: { 'no-restricted-imports': ['error', { patterns }] },
  };
});

export default defineConfig(
  { ignores: ['dist', '.cache', 'coverage'] },
  js.configs.recommended,
  ts.configs.strict,
  { rules: { 'no-undef': 'off', eqeqeq: 'error' } },
  {
    files: ['lib/**/*.ts'],
    extends: [ts.configs.strictTypeChecked],
    languageOptions: { parserOptions: { project: './tsconfig.build.json' } },
    plugins: { project: { rules: { 'no-import-cycles': noImportCycles } } },
    rules: {
      'project/no-import-cycles': 'error',
      'no-restricted-syntax': [
        'error',
        {
          selector: `BinaryExpression[operator='instanceof'][right.name=/^(${CORE_CLASSES})$/], TSAsExpression > TSTypeReference[typeName.name=/^(${CORE_CLASSES})$/]`,
          message:
            'A lower layer knows these only by an interface. Add to that, and do not downcast.',
        },
      ],
      'max-lines': ['error', 300],
      '@typescript-eslint/no-confusing-void-expression': 'off',
      '@typescript-eslint/restrict-template-expressions': ['error', { allowNumber: true }],
      // A caller's own abort reason or thrown value is passed on as it is.
      '@typescript-eslint/prefer-promise-reject-errors': ['error', { allowThrowingUnknown: true }],
    },
  },
  layering,
  {
    files: ['bench/**', 'spec/**'],
    rules: {
      '@typescript-eslint/no-non-null-assertion': 'off',
      '@typescript-eslint/no-explicit-any': 'off',
    },
  },
);
