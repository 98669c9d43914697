// Holds the API's traffic to openapi.json.

import { readFileSync } from "node:fs";
import Ajv from "ajv/dist/2020.js";
import addFormats from "ajv-formats";

const api = JSON.parse(readFileSync(new URL("../../host/web/openapi.json", import.meta.url)));
const ajv = addFormats(new Ajv({ strict: false }));
const validators = new Map();

/** How a call and its answer differ from the document, which is in no way if the list is empty. */
export function breaches({ method, url, request, status, answer }) {
  const path = url.pathname.slice(api.servers[0].url.length);
  const template = Object.keys(api.paths).find((it) => new RegExp(`^${it.replace(/{\w+}/g, "[^/]+")}$`).test(path));
  const operation = api.paths[template]?.[method.toLowerCase()];
  const response = operation?.responses[status >= 400 ? "default" : status];
  const call = `${method} ${path} (${status})`;
  if (!response) return [`${call} is not described`];

  const known = (operation.parameters ?? []).map((parameter) => resolve(parameter).name);
  return [
    ...[...url.searchParams.keys()].filter((name) => !known.includes(name)).map((name) => `has the parameter ${name}`),
    ...(request ? faults(operation.requestBody, request, "request") : []),
    ...faults(resolve(response), answer, "answer"),
  ].map((fault) => `${call}: ${fault}`);
}

function faults(body, data, name) {
  const { schema } = body.content["application/json"];
  if (!validators.has(schema.$ref)) validators.set(schema.$ref, ajv.compile(closed(schema)));
  const validate = validators.get(schema.$ref);
  return validate(data)
    ? []
    : validate.errors.map((e) => `${name}${e.instancePath} ${e.message} ${JSON.stringify(e.params)}`);
}

/** The document lets a later release add fields. This release must have none that it leaves out. */
function closed(reference, isPart = false) {
  const schema = { ...resolve(reference) };
  if (!isPart && (schema.properties || schema.allOf)) schema.unevaluatedProperties = false;
  schema.properties &&= Object.fromEntries(Object.entries(schema.properties).map(([name, it]) => [name, closed(it)]));
  schema.items &&= closed(schema.items);
  schema.oneOf &&= schema.oneOf.map((it) => closed(it));
  schema.allOf &&= schema.allOf.map((it) => closed(it, true));
  return schema;
}

function resolve(node) {
  const [, ...path] = node.$ref?.split("/") ?? [];
  return node.$ref ? path.reduce((parent, key) => parent[key], api) : node;
}
