// Prints what OpenFeature's own Node provider makes of a flag: evaluate.mjs URL FLAG.

import { OFREPProvider } from "@openfeature/ofrep-provider";
import { OpenFeature } from "@openfeature/server-sdk";

/**
 * @param {string} baseUrl
 * @param {string} flag
 * @returns {Promise<string>}
 */
async function evaluate(baseUrl, flag) {
  await OpenFeature.setProviderAndWait(new OFREPProvider({ baseUrl }));
  const details = await OpenFeature.getClient().getBooleanDetails(flag, true, { targetingKey: "ada" });
  return details.errorCode ?? `${details.value} ${details.variant} ${details.reason}`;
}

console.log(await evaluate(process.argv[2], process.argv[3]));
