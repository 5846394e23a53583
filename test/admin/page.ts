import { expect } from 'vitest';
import { useBrowser, watchLabels } from '../support/browser.js';

/** Gives a function that opens a dashboard until its test ends. */
export function useDashboard() {
  const newPage = useBrowser();
  return async (url: string, options = {}) => {
    const page = await newPage(options);
    /** Errors, which include breaches of the Content-Security-Policy, and calls to other hosts. */
    const faults = [];
    page.on('pageerror', (error) => faults.push(error.message));
    page.on('console', (message) => message.type() === 'error' && faults.push(message.text()));
    page.on('request', (request) => request.url().startsWith(url) || faults.push(request.url()));
    await watchLabels(page);
    await page.goto(url);

    const texts = async (selector) =>
      (await page.locator(selector).allInnerTexts()).map((text) => text.replace(/\s+/g, ' ').trim());
    const shows = (selector, ...expected) => expect.poll(() => texts(selector), { timeout: 20_000 }).toEqual(expected);

    async function lookUp(client) {
      await page.locator('#client-name').fill(client);
      await Promise.all([page.waitForResponse(/api\/client\?/), page.keyboard.press('Enter')]);
    }

    /** Presses a button, and says yes if it asks. */
    async function act(name) {
      await page.locator('#client').getByRole('button', { name, exact: true }).click();
      if (name !== 'Unblock') await page.getByRole('dialog').getByRole('button', { name }).click();
    }
    /** Fills in the form for a grant or an override. */
    async function amend(name, limit, amount) {
      await page.locator('#client').getByRole('button', { name }).click();
      await page.locator('#amend-limit').selectOption({ label: limit });
      await page.locator('#amend-amount').fill(amount);
      await Promise.all([
        page.waitForResponse(/api\/client\//),
        page.getByRole('dialog').getByRole('button', { name }).click(),
      ]);
    }

    return { page, faults, shows, lookUp, act, amend };
  };
}

export const containing = (text: string) => expect.stringContaining(text);
