import { chromium, type BrowserContextOptions, type Page } from 'playwright-core';
import { afterAll } from 'vitest';
import { chromiumPath } from './monitor.js';

/** In CI a missing Chromium fails the test. */
export const lacksChromium = !chromiumPath && !process.env.CI;

/** One Chromium for a file's tests. Each `open` gives a page with a profile of its own, for `await using`. */
export function useBrowser() {
  let launched: ReturnType<typeof chromium.launch> | undefined;
  afterAll(async () => (await launched)?.close());

  return async function open(url: string, options: BrowserContextOptions = {}) {
    const context = await (
      await (launched ??= chromium.launch({ executablePath: chromiumPath }))
    ).newContext(options);
    const page = await context.newPage();
    page.setDefaultTimeout(40_000);
    /** Errors of the page's scripts, breaches of its content policy, and requests to anywhere else. */
    const complaints: string[] = [];
    page.on('pageerror', ({ message }) => complaints.push(message));
    page.on(
      'console',
      (message) => message.text().startsWith('Failed to load') || complaints.push(message.text()),
    );
    page.on(
      'request',
      (request) => new URL(request.url()).host === new URL(url).host || complaints.push(request.url()),
    );
    await page.goto(url);
    return {
      page,
      complaints,
      shows: (selector: string, text: string | RegExp) =>
        page
          .locator(selector, { hasText: text })
          .first()
          .waitFor()
          .catch(async (cause: unknown) => {
            throw new Error(
              `No ${selector} with ${text} in:\n${await page.locator('body').innerText()}\n${complaints.join()}`,
              { cause },
            );
          }),
      press: (name: string | RegExp) => page.getByRole('button', { name, exact: true }).last().click(),
      [Symbol.asyncDispose]: () => context.close(),
    };
  };
}

/** Headless Chromium has no tabs to switch between, so the page is told what a switch would tell it. */
export function setHidden(page: Page, hidden: boolean, thenRead = 'null') {
  return page.evaluate(`{
    Object.defineProperty(document, 'hidden', { value: ${hidden}, configurable: true });
    document.dispatchEvent(new Event('visibilitychange'));
    ${thenRead}
  }`);
}

/** WCAG's ratio for each element's text against its own background, as the browser paints them. */
export function contrasts(page: Page, selector: string): Promise<number[]> {
  return page.evaluate(`[...document.querySelectorAll(${JSON.stringify(selector)})].map((element) => {
    const luminance = (colour) => {
      const canvas = new OffscreenCanvas(1, 1).getContext('2d');
      canvas.fillStyle = colour;
      canvas.fillRect(0, 0, 1, 1);
      const [r, g, b] = [...canvas.getImageData(0, 0, 1, 1).data]
        .map((byte) => byte / 255)
        .map((part) => (part <= 0.04045 ? part / 12.92 : ((part + 0.055) / 1.055) ** 2.4));
      return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
    };
    const { color, backgroundColor } = getComputedStyle(element);
    const ratio = luminance(color) / luminance(backgroundColor);
    return Math.max(ratio, 1 / ratio);
  })`);
}
