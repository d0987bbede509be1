"""A Celery task: celery --app celery_task worker"""

import os

from celery import Celery

from lingxi_sdk import Lingxi, LingxiError

redis_url = os.environ.get("REDIS_URL", "redis://127.0.0.1:6379")
app = Celery(broker=redis_url, backend=redis_url)
lingxi = Lingxi()


# Leave acks_late and autoretry_for off: either could pay for one prompt twice.
@app.task(bind=True, max_retries=3)
def ask(task, prompt):
    try:
        result = lingxi.ask(prompt, output_dir=f"lingxi-output/{task.request.id}")
    except LingxiError as error:
        if error.partial is None and error.state in ("rate_limit", "transport"):
            raise task.retry(exc=error, countdown=error.retry_after or 30) from None
        raise
    return {"text": result.text, "files": [str(file.path) for file in result.files]}
