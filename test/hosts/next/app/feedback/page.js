import { createElement } from 'react';
import { sendFeedback } from './recipe.js';

export default function Page() {
  return createElement('form', { action: sendFeedback });
}
