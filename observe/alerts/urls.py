from django.urls import path

from observe.alerts import views

urlpatterns = [
    path("alerts/", views.index),
    path("alerts/test/", views.test),
    path("alerts/<int:id>/", views.detail),
    path("alerts/watch/datasets/<int:id>/", views.watch, {"folder": "datasets"}),
    path("alerts/watch/products/<int:id>/", views.watch, {"folder": "products"}),
    path("settings/routes/", views.routes),
    path("settings/routes/new/", views.edit_route),
    path("settings/routes/<int:id>/", views.edit_route),
    path("settings/routes/<int:id>/delete/", views.delete_route),
]
