# %% [markdown]
# # From data to the report
# Run this file, or open it as a notebook. For pictures of your own, take the config `laptop` and name their folder.

# %%
import yolov1_jax
from yolov1_jax.data.sources import open_dataset

config = yolov1_jax.load_config("shapes")
data = open_dataset(config.data.eval)
print(len(data), "images to score, of", data.classes)

# %% Train. Running the cell again resumes, or returns the finished result.
yolov1_jax.train_and_evaluate(config, "runs/shapes")

# %% The detector...
detector = yolov1_jax.load("runs/shapes")
detector  # noqa: B018

# %% ...and what it finds in one picture.
picture = data.images[0].open()
found = detector(picture)
found  # noqa: B018

# %% Score it on other data, and open report.html to see where it fails.
result = yolov1_jax.evaluate("runs/shapes", "shapes:test", report="report.html")
result  # noqa: B018
