import js from "@eslint/js";
import { defineConfig } from "eslint/config";
import globals from "globals";
import typescript from "typescript-eslint";

export default defineConfig(
  js.configs.recommended,
  { languageOptions: { globals: globals.node } },
  // The examples' libraries are not installed here. Their tests check the types.
  { files: ["examples/**/*.ts"], extends: [typescript.configs.strict] },
  {
    files: ["src/node/**/*.ts"],
    extends: [typescript.configs.strictTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
    // The caller says which of its library's types a tool or a reply is to have.
    rules: { "@typescript-eslint/no-unnecessary-type-parameters": "off" },
  },
);
